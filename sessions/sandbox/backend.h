#pragma once

#include "protocol/ipc/jail_plan.h"
#include "sessions/sandbox/limits/limiter.h"
#include "sessions/sandbox/mark.h"
#include "sessions/sandbox/remains.h"
#include "sessions/sandbox/sandbox.h"

/* One kind of sandbox: how it is made, entered and ended. jail.c is the kind made of namespaces,
 * guest.c puts a second kernel in one, and sandbox_new chooses the kind.
 *
 * What every kind shares stays outside: the shim and its protocol, the network's proxy, the queue
 * of preparations, and the limiter. In return, a backend never blocks, and sees to it that:
 *
 *   - its root process is the init of a PID namespace on the host, with a /proc of its own, through
 *     which the limiter watches and pauses it. So a kind that has a monitor runs it in a jail, and
 *     must itself limit a guest's processes, which the host does not see;
 *   - something inside speaks kernel-shim/init/requests.h, to start kernels and commands;
 *   - the kernels' ports can be reached on the shim's loopback interface. */

/* Everything here outlives the backend's state. */
struct backend_plan {
    const struct part_context *part;
    struct sandbox_host *host;
    struct jail_plan *jail; /* the mounts, root, devices, limits and user. It is stored. */
    struct limiter *limiter;

    /* Each `build` or `attach` that returned true ends in one of these, from the loop, unless
     * `stop` comes first. Either may call `stop`. `init_socket`, which on_built takes over, is
     * how the shim talks to the process that starts kernels and commands inside. */
    void (*on_built)(int init_socket, void *context);
    void (*on_finished)(const struct error *err, void *context); /* failed, or attached */

    /* Sends init a "call" by way of the shim, ahead of whatever starts later. Consumes it. */
    void (*call_init)(json_t *request, void *context);
    void *context;
};

/* `state` is what `create` returned. It serves a session's sandboxes one after another. */
struct sandbox_backend {
    void *(*create)(const struct backend_plan *plan);
    void (*destroy)(void *state); /* after `stop` */

    /* Says which user namespace a new shim nests in. For a live fork, `parent` is the state of the
     * running sandbox that it forks from; otherwise it is NULL. It is of the same kind. A kind that
     * has no live forks fails when there is one. */
    bool (*place_shim)(void *state, const void *parent, struct shim_plan *shim, struct error *err);

    /* Makes the sandbox for a shim, with the plan's mounts and `mounts`. */
    bool (*build)(void *state, int shim_pidfd, const struct jail_mounts *mounts, struct error *err);

    /* Adds mounts to the running sandbox. */
    bool (*attach)(void *state, const struct jail_mounts *mounts, struct error *err);

    /* Gives the running sandbox the limits that the plan now has. It ends as `attach` does. */
    bool (*refit)(void *state, struct error *err);

    /* Gives the running sandbox a layer: see sandbox_unseal. It ends as `attach` does. */
    bool (*unseal)(void *state, struct error *err);

    /* For struct system_access, whose numbers are the root process's mark. */
    int (*open_root)(const struct system_access *access);

    /* Takes over the sandbox that an earlier gateway built, if its root process is still there. */
    void (*adopt)(void *state, int shim_pidfd, struct mark root);

    /* Borrowed: the process on the host with which the sandbox ends, or -1 while none runs. */
    int (*root_pidfd)(const void *state);

    /* The shim says that the sandbox has ended. Makes sure, so that another can be built. */
    void (*confirm_end)(void *state);

    /* Ends the sandbox, whose shim is about to be killed, and cancels any work in hand. If it
     * `has_forks` that are live, they go on. Adds what to wait for to `remains`, unless that is
     * NULL. Returns its pidfd of the root process, or -1. */
    int (*stop)(void *state, bool has_forks, struct remains *remains);

    /* Adds what a process that was forked elsewhere needs to join the running sandbox. A kind that
     * cannot take one in fails here, and has no warm starts. */
    bool (*open_entrance)(void *state, struct rights *rights, struct error *err);
};
