#include "kernel-shim/jail/scripts.h"

#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/embed.h"
#include "protocol/ipc/jail_plan.h"

extern const char jail_script_bashrc[], jail_script_mounts[], jail_script_r_profile[];
EMBED(jail_script_bashrc, "kernel-shim/jail/scripts/bashrc.sh");
EMBED(jail_script_mounts, "kernel-shim/jail/scripts/mounts.sh");
EMBED(jail_script_r_profile, "kernel-shim/jail/scripts/profile.R");

bool scripts_fill(int root, struct error *err)
{
    return rootfs_add_program(root, JAIL_PROGRAMS "/df", jail_script_mounts, err) &&
           rootfs_add_link(root, JAIL_PROGRAMS "/findmnt", "df", err) &&
           rootfs_add_link(root, JAIL_PROGRAMS "/mount", "df", err) &&
           rootfs_add_link(root, JAIL_PROGRAMS "/mountpoint", "df", err) &&
           rootfs_add_file(root, JAIL_START_DIR "/.bashrc", jail_script_bashrc, err) &&
           rootfs_add_file(root, JAIL_START_DIR "/profile.R", jail_script_r_profile, err);
}
