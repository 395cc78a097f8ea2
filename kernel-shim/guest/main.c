/* cellblock-guest: the first process of a virtual machine, and the only one there that is root. It
 * starts cellblock-init, and joins it to the relay. The machine ends when either of those does. */

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <termios.h>
#include <unistd.h>

#include "kernel-shim/guest/cgroup.h"
#include "kernel-shim/guest/devices.h"
#include "kernel-shim/guest/launch.h"
#include "kernel-shim/init/packets.h"
#include "kernel-shim/tunnel/guest_end.h"
#include "kernel-shim/tunnel/tunnel.h"
#include "protocol/egress/control.h"

struct guest {
    struct guest_root root;
    struct guest_cgroup cgroup;
};

static int start(struct bytes seed, struct bytes settings, void *context, struct error *err)
{
    struct guest *guest = context;
    int64_t tmp_bytes = packets_integer(json_raw_member(settings, "limits"), "tmp_bytes");
    bool is_built = devices_add_entropy(seed, err) && guest_cgroup_create(err) &&
                    guest_root_build(&guest->root, tmp_bytes, err) &&
                    guest_root_add_mounts(&guest->root, json_raw_member(settings, "mounts"), err);

    return is_built ? launch_init(&guest->root, settings, err) : -1;
}

/* Nobody waits for an answer. What needs a mount that failed says so when it starts. */
static void on_change(struct bytes settings, void *context)
{
    const struct guest *guest = context;
    struct bytes limits = json_raw_member(settings, "limits");
    struct error ignored;

    guest_root_add_mounts(&guest->root, json_raw_member(settings, "mounts"), &ignored);
    if (json_raw_is_object(limits))
        guest_cgroup_limit(limits, &ignored);
}

static void explain_exit(struct buffer *event, void *guest)
{
    guest_cgroup_explain(&((struct guest *)guest)->cgroup, event);
}

static void on_time(int64_t wall_us, void *guest)
{
    devices_set_time(wall_us);
}

static void on_tick(void *guest)
{
    guest_cgroup_age(&((struct guest *)guest)->cgroup);
    devices_spare_shares();
}

/* Returns only on failure. */
static bool serve(struct error *err)
{
    static const struct guest_handlers handlers = {start, on_change, explain_exit, on_time,
                                                   on_tick};
    static struct guest guest;
    const rlim_t files = (rlim_t)4 * SUBSTREAMS_MAX;

    signal(SIGPIPE, SIG_IGN);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files, files});

    int link = devices_prepare(err) ? devices_open_link(err) : -1;
    if (link < 0)
        return false;

    struct guest_end *end =
        guest_end_new(link, tunnel_listen(EGRESS_PROXY_PORT), listeners_open(), &handlers, &guest);
    while (guest_end_turn(end, INT_MAX, err)) {
    }
    guest_end_free(end);
    return false;
}

int main(void)
{
    struct error err;

    if (getpid() != 1 || !getenv(DEVICES_FILES_VARIABLE)) {
        fputs("cellblock-guest runs only as the first process of a virtual machine\n", stderr);
        return EXIT_FAILURE;
    }
    serve(&err);
    fprintf(stderr, "cellblock-guest: %s\n", err.message);
    tcdrain(STDERR_FILENO);
    return reboot(RB_AUTOBOOT);
}
