#pragma once

#include <stdint.h>

#include "kernel-shim/init/requests.h"
#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/base/rights.h"
#include "protocol/base/string_list.h"

/* The processes that init was asked to start. Nothing here waits for one of them, because the
 * jail can stop any of them at any moment. */

enum {
    CHILD_AWAITED = -1
};

struct child {
    pid_t pid; /* 0 marks a free slot, and CHILD_AWAITED one whose seed socket has yet to answer */
    int64_t id;
    int report; /* holds a struct error if the program could not be run */
    struct string_list files;
    bool is_command;
    bool was_killed; /* on the shim's word */
    int master;      /* of its terminal, until the caller of children_spawn takes it; else -1 */

    /* While it is awaited. */
    int seed_socket;
    struct buffer request;
    struct rights stdio;
};

struct children {
    struct child slots[INIT_MAX_PROCESSES];
    int oom_file;
    long oom_score; /* init's own adjustment */
};

struct child_ending {
    int64_t id;
    bool failed; /* it never ran, for the reason in `failure` */
    struct error failure;
    bool signalled;
    int status; /* the signal, or the exit code */
};

/* Sets up a zeroed `children`, while init is still dumpable. */
bool children_prepare(struct children *children);

/* Carries out a "spawn" request. It may take descriptors from `rights`. */
struct child *children_spawn(struct children *children, int64_t id, struct bytes request,
                             struct rights *rights, struct error *err);

/* Reads an awaited child's seed socket. If no process came of it, `err` says why; then the child
 * either runs cold, as `*is_cold` tells, or is forgotten, and the result is false. */
bool children_hear_seed(struct children *children, struct child *child, bool *is_cold,
                        struct error *err);

/* Returns true if that has ended an awaited child, as any signal does. */
bool children_signal(struct children *children, int64_t id, int number);

/* Reaps ended processes, until one is a child of ours or none is left. */
bool children_reap(struct children *children, struct child_ending *ending);
