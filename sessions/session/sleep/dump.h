#pragma once

#include <jansson.h>

#include "protocol/base/error.h"

struct session;

/* Saves all of a session's kernels at once, and writes their manifest: see saved.h. The kernels run
 * on as they were. */
struct dump;

struct dump_plan {
    const char *id; /* of the record that gets the files */
    double timeout_s;

    /* Runs once, from the loop, after which the dump is gone. `manifest` is borrowed, and always
     * of use: it lists as not carried whatever could not be saved. `failure` is then the gravest
     * of the reasons, and otherwise NULL. */
    void (*done)(json_t *manifest, const struct error *failure, void *context);
    void *context;
    bool is_only_of_files; /* the manifest has no kernels, and what session/scratch.h carries */
};

/* Whether every kernel could be saved now, as far as can be told without trying. */
bool dump_is_possible(const struct session *session, struct error *err);

/* One at a time for a session, whose `dump` it is meanwhile. */
struct dump *dump_start(struct session *session, const struct dump_plan *plan);

/* `done` will not run, and saved_tidy removes the files. Accepts NULL. */
void dump_cancel(struct dump *dump);
