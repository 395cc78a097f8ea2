#pragma once

#include "kernel-shim/shim/console.h"
#include "kernel-shim/shim/spawner.h"
#include "protocol/jupyter/connection_file.h"

/* One run of a kernel's program in the jail. */
struct kernel_process;

struct kernel_process_handlers {
    /* Only with a seed socket, at most once: its child has answered, or the program runs instead.
     */
    void (*on_seed_answer)(void *context);

    /* As each signal is sent. */
    void (*on_signalled)(void *context);

    /* Once, a moment after the process has ended so that its last messages can arrive, with a new
     * body for EVENT_KERNEL_EXITED. It should free the process. A failure to start is reported in
     * the same way. */
    void (*on_exit)(json_t *outcome, void *context);
};

/* `launch` is the body of REQUEST_START_KERNEL. `console` must outlive the process. It takes over
 * `seed_socket`, which may be -1. */
struct kernel_process *kernel_process_start(struct event_base *loop, struct spawner *spawner,
                                            struct console *console, const json_t *launch,
                                            int seed_socket,
                                            const struct connection_file *connection,
                                            const struct kernel_process_handlers *handlers,
                                            void *context);
void kernel_process_free(struct kernel_process *process);

/* Why a seed's child could not be adopted, or NULL. */
const char *kernel_process_why_cold(const struct kernel_process *process);

bool kernel_process_is_alive(const struct kernel_process *process);
void kernel_process_signal(struct kernel_process *process, int signal);

/* Whether a signal is still on its way through init. */
bool kernel_process_awaits_signal(const struct kernel_process *process);

/* `reason` is a static word that the outcome will carry as "killed_for", or NULL. */
void kernel_process_kill(struct kernel_process *process, const char *reason);

/* Kills it, and reports its end without waiting for its last messages. */
void kernel_process_discard(struct kernel_process *process);

/* Sends SIGTERM and then SIGKILL, unless the process ends by itself first. */
void kernel_process_expect_exit(struct kernel_process *process);
