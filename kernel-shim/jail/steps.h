#pragma once

#include "kernel-shim/jail/jail.h"
#include "kernel-shim/jail/sources.h"

/* A jail under construction. */
struct site {
    const struct jail_plan *plan;
    const struct jail_handles *handles;
    const struct sources *sources;
    int report;     /* gets a struct error if a step fails; otherwise it becomes INIT_READY_FD */
    int supervisor; /* the link to it */
    bool is_supervised;
    int cpu; /* for mount_table_hide */
    int root;
    int init; /* the program */
};

/* Runs as PID 1 of a new PID namespace: builds the jail around itself and becomes its init. */
_Noreturn void steps_run(struct site *site);

/* Builds a template's surroundings around this process, and becomes it. Returns only on failure. */
bool steps_run_template(struct site *site, struct error *err);
