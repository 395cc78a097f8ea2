#pragma once

#include "kernel-shim/shim/console.h"
#include "kernel-shim/shim/spawner.h"
#include "protocol/jupyter/connection_file.h"

/* One run of a kernel's program in the jail. */
struct kernel_process;

/* `launch` is the body of REQUEST_START_KERNEL. `on_exit` runs once, a moment after the process
 * has ended so that its last messages can arrive, with a new body for EVENT_KERNEL_EXITED. It
 * should free the process. A failure to start is reported in the same way. `console` must
 * outlive the process. It takes over `seed_socket`, which may be -1. */
struct kernel_process *kernel_process_start(struct event_base *loop, struct spawner *spawner,
                                            struct console *console, const json_t *launch,
                                            int seed_socket,
                                            const struct connection_file *connection,
                                            void (*on_exit)(json_t *outcome, void *context),
                                            void *context);
void kernel_process_free(struct kernel_process *process);

/* Why a seed's child could not be adopted, or NULL. */
const char *kernel_process_why_cold(const struct kernel_process *process);

bool kernel_process_is_alive(const struct kernel_process *process);
void kernel_process_signal(struct kernel_process *process, int signal);

/* Whether a signal is still on its way through init. */
bool kernel_process_awaits_signal(const struct kernel_process *process);

/* `on_signalled` runs, with the context of `on_exit`, as each signal is sent. */
void kernel_process_follow_signals(struct kernel_process *process,
                                   void (*on_signalled)(void *context));

/* `reason` is a static word that the outcome will carry as "killed_for", or NULL. */
void kernel_process_kill(struct kernel_process *process, const char *reason);

/* Sends SIGTERM and then SIGKILL, unless the process ends by itself first. */
void kernel_process_expect_exit(struct kernel_process *process);
