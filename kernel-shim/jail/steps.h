#pragma once

#include "kernel-shim/jail/jail.h"
#include "kernel-shim/jail/layout.h"
#include "kernel-shim/jail/mount_table.h"
#include "kernel-shim/jail/sources.h"

/* A jail under construction. */
struct jail_build {
    const struct jail_plan *plan;
    const struct jail_handles *handles;
    const struct sources *sources;
    const struct sources *guests_sources; /* empty unless it has one */
    int report;     /* gets a struct error if a step fails; otherwise it becomes INIT_READY_FD */
    int supervisor; /* the link to it */
    bool is_supervised;
    struct mount_table table;
    struct layout_pins pins;
    int root;
    int writable_root; /* a copy, which no jail sees */
    int init;          /* the program */
    char *settings;    /* its argument, if it is a guest's relay */
};

/* Mounts all that comes from the host, and leaves the host's files for good. It comes before the
 * caller's children enter a PID namespace, where a fork's parent could read their mount table. */
bool steps_build_tree(struct jail_build *build, struct error *err);

/* Runs as PID 1 of a new PID namespace: finishes the jail around itself and becomes its init. */
_Noreturn void steps_run(struct jail_build *build);

/* Builds a template's surroundings around this process, and becomes it. Returns only on failure. */
bool steps_run_template(struct jail_build *build, struct error *err);
