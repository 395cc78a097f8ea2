#include "kernel-shim/jail/scripts.h"

#include <stdint.h>

#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/embed.h"
#include "protocol/ipc/jail_plan.h"

extern const char jail_script_bashrc[], jail_script_mounts[], jail_script_node_proxy[],
    jail_script_r_profile[];
EMBED(jail_script_bashrc, "kernel-shim/jail/scripts/bashrc.sh");
EMBED(jail_script_mounts, "kernel-shim/jail/scripts/mounts.sh");
EMBED(jail_script_node_proxy, "kernel-shim/jail/scripts/node_proxy.cjs");
EMBED(jail_script_r_profile, "kernel-shim/jail/scripts/profile.R");

extern const char xeus_library[], xeus_library_end[];
EMBED_BYTES(xeus_library, "libkeepmessages.so");

bool scripts_fill(int root, struct error *err)
{
    struct bytes library = {xeus_library, (uintptr_t)xeus_library_end - (uintptr_t)xeus_library};

    return rootfs_add_program(root, JAIL_PROGRAMS "/df", jail_script_mounts, err) &&
           rootfs_add_link(root, JAIL_PROGRAMS "/findmnt", "df", err) &&
           rootfs_add_link(root, JAIL_PROGRAMS "/mount", "df", err) &&
           rootfs_add_link(root, JAIL_PROGRAMS "/mountpoint", "df", err) &&
           rootfs_add_file(root, JAIL_START_DIR "/.bashrc", jail_script_bashrc, err) &&
           rootfs_add_file(root, JAIL_START_DIR "/profile.R", jail_script_r_profile, err) &&
           rootfs_add_file(root, JAIL_NODE_PROXY, jail_script_node_proxy, err) &&
           rootfs_add_bytes(root, JAIL_START_DIR "/libkeepmessages.so", library, err);
}
