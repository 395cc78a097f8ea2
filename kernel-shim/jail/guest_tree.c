#include "kernel-shim/jail/guest_tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/layout.h"
#include "kernel-shim/confine/jail_filter.h"
#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/jail/layout.h"
#include "kernel-shim/jail/rootfs.h"
#include "kernel-shim/jail/trust.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"

#define LENT "/run/lent"

enum {
    SCRATCH_BYTES = 4 * MIB /* the guest covers these with its own, so they hold only mounts */
};

bool guest_tree_build(int root, const struct jail_plan *plan, const struct sources *sources,
                      struct error *err)
{
    AUTO_CLOSE int tree = mount_fd_create("tmpfs", "mode=755,size=1m", MOUNT_INERT, err);

    return tree >= 0 && rootfs_add_mount(root, GUEST_TREE, tree, err) &&
           layout_fill(tree, SCRATCH_BYTES, err) && rootfs_add_directory(tree, "/proc", err) &&
           rootfs_add_directory(tree, "/sys", err) &&
           mount_list_place(&sources->system, tree, err) && trust_fill(tree, plan, err) &&
           sources_place(sources, tree, err) && mount_fd_seal(tree, err);
}

char *guest_tree_settings(const struct jail_plan *plan, struct error *err)
{
    AUTO_STRINGS struct string_list filters = {0};

    if (!jail_filter_export_for_guest(&plan->limits, &filters, err))
        return NULL;

    AUTO_JSON json_t *settings =
        json_pack("{sb so so so}", "is_emulated", plan->guest.is_emulated, "filters",
                  string_list_to_json(&filters), "limits", guest_describe_limits(plan), "mounts",
                  guest_describe_mounts(&plan->mounts));
    return json_to_text(settings);
}

/* For real root: a node that belongs to `owner`, whom the host's own may not admit. */
static bool lend_device(struct mount_list *list, const char *path, uid_t owner, struct error *err)
{
    AUTO_CLOSE int folder =
        mount_fd_create("tmpfs", "mode=755,size=4k", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC, err);
    struct stat info;

    if (folder < 0)
        return false;
    if (stat(path, &info) < 0 || mknodat(folder, "device", S_IFCHR | 0600, info.st_rdev) < 0 ||
        fchownat(folder, "device", owner, owner, 0) < 0)
        return error_errno(err, "make a node of %s", path);
    if (!mount_fd_seal(folder, err))
        return false;
    mount_list_add_mount(list, LENT, fd_take(&folder), false);
    mount_list_add_link(list, path, LENT "/device");
    return true;
}

bool guest_tree_gather_monitor(struct sources *sources, const struct jail_plan *plan,
                               struct error *err)
{
    static const char *const programs[] = {"cellblock-relay", "cellblock-guest", "cellblock-init"};
    CLEANUP(jail_plan_clear)
    struct jail_plan own = {.action = JAIL_BUILD, .host_id = plan->host_id};
    AUTO_FREE char *helper = layout_program();
    AUTO_FREE char *folder = path_parent(helper ?: "/");
    bool needs_kvm = !plan->guest.is_emulated;

    jail_mounts_add(&own.mounts, JAIL_MOUNT_PREFIX, plan->guest.runtime, GUEST_RUNTIME);
    for (size_t i = 0; i < ARRAY_LEN(programs); i++) {
        AUTO_FREE char *host = path_resolve(folder, programs[i]);
        AUTO_FREE char *jail = path_resolve(GUEST_PROGRAMS, programs[i]);

        jail_mounts_add(&own.mounts, JAIL_MOUNT_PREFIX, host, jail);
    }
    if (needs_kvm && plan->host_id == 0)
        string_list_add(&own.devices, GUEST_KVM);
    return sources_gather(sources, &own, err) &&
           (!needs_kvm || plan->host_id == 0 ||
            lend_device(&sources->system, GUEST_KVM, plan->host_id, err));
}
