#pragma once

#include "protocol/ipc/control.h"
#include "protocol/jupyter/compose.h"
#include "protocol/jupyter/kernelspec.h"
#include "sessions/kernel/observers.h"
#include "sessions/sandbox/public.h"

/* One interpreter in a session, across restarts. A kernel that crashes starts again by itself,
 * unless it keeps doing so with no cell to blame. No function here calls KERNEL_GONE or frees the
 * kernel: that happens from the loop. */
struct kernel;

enum {
    /* How long a cell runs before a cancellation or a time limit may interrupt it. An interrupt
     * that catches ipykernel preparing the cell can be swallowed, cost the reply, or end the
     * kernel. */
    KERNEL_LEAD_IN_MS = 200
};

const char *kernel_id(const struct kernel *kernel);
const struct kernelspec *kernel_spec(const struct kernel *kernel);
int64_t kernel_last_activity_us(const struct kernel *kernel);

/* Jupyter's word: starting, idle, busy, restarting or dead. */
const char *kernel_state(const struct kernel *kernel);

bool kernel_is_busy(const struct kernel *kernel);
bool kernel_is_starting(const struct kernel *kernel);

/* Whether its process has been told to end, so that what is sent now waits for the next one. */
bool kernel_is_stopping(const struct kernel *kernel);

/* Whether it has been told to stop for good. */
bool kernel_is_leaving(const struct kernel *kernel);

/* False if no user has sent it anything, and it has inherited no variables. */
bool kernel_may_have_state(const struct kernel *kernel);
void kernel_note_state(struct kernel *kernel);

/* How often it has been interrupted. */
unsigned kernel_interrupts(const struct kernel *kernel);

/* True while observers are told of a reply that was written in its stead, because it has exited. */
bool kernel_is_abandoning(const struct kernel *kernel);

/* False while its heartbeat goes unanswered. */
bool kernel_is_responsive(const struct kernel *kernel);

/* Its latest death that nobody asked for, or NULL. */
const struct death *kernel_death(const struct kernel *kernel);

/* The text of a death that no cell has shown yet, or NULL. The second is for a recovered kernel. */
const char *kernel_untold_death(const struct kernel *kernel);
void kernel_restore_untold_death(struct kernel *kernel, const char *text);

/* The name under which to write to its clients. */
const struct author *kernel_author(const struct kernel *kernel);

void kernel_observe(struct kernel *kernel, struct observer *observer);

/* See starter.h. */
struct starter *kernel_starter(struct kernel *kernel);

/* For sessions/kernel/introspection/query.h. */
struct internal_requests *kernel_internal_requests(struct kernel *kernel);

/* Passes on a message, which waits if the kernel is not ready. Replies will name `client`, which
 * is not 0. Code is interrupted after `timeout_s`, unless that is 0, and goes into the audit log
 * under `actor`: the name of the token that sent it, or NULL for cellblock's own code. */
bool kernel_send(struct kernel *kernel, struct message *message, uint64_t client, double timeout_s,
                 const char *actor, struct error *err);

/* Gives its observers a message of cellblock's own, and releases that. */
void kernel_publish(struct kernel *kernel, struct message *message);

/* Logs an event that has no details but the kernel that it befell. `actor` may be NULL. */
void kernel_audit(const struct kernel *kernel, const char *actor, const char *event);

void kernel_interrupt(struct kernel *kernel);

/* The same, but a cell that has just begun has KERNEL_LEAD_IN_MS first. If it ends meanwhile,
 * nothing is interrupted. */
void kernel_interrupt_after_lead_in(struct kernel *kernel);

/* KERNEL_READY or KERNEL_DEAD follows, unless the kernel is stopped first. */
void kernel_restart(struct kernel *kernel);

/* As kernel_restart, but the process is killed, and so runs no more of the user's code. */
void kernel_replace(struct kernel *kernel);

/* Asks it to shut down, and kills it if it will not. KERNEL_GONE follows. */
void kernel_stop(struct kernel *kernel);

/* For a kernel from kernel_set_recover, once the shim has reported. */
void kernel_settle(struct kernel *kernel);

/* By which the shim knows it. */
uint32_t kernel_number(const struct kernel *kernel);
