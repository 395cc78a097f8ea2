#pragma once

#include <stdint.h>

#include "kernel-shim/init/requests.h"
#include "protocol/base/error.h"
#include "protocol/base/rights.h"
#include "protocol/base/string_list.h"

/* The processes that init was asked to start. Nothing here waits for one of them, because the
 * jail can stop any of them at any moment. */

struct child {
    pid_t pid; /* 0 marks a free slot */
    int64_t id;
    int report; /* holds a struct error if the program could not be run */
    struct string_list files;
    bool is_command;
    int master; /* of its terminal, until the caller of children_spawn takes it; else -1 */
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

/* Carries out a "spawn" request. The caller keeps `stdio`. */
struct child *children_spawn(struct children *children, int64_t id, const json_t *request,
                             const struct rights *stdio, struct error *err);

void children_signal(const struct children *children, int64_t id, int number);

/* Reaps ended processes, until one is a child of ours or none is left. */
bool children_reap(struct children *children, struct child_ending *ending);
