#pragma once

#include "gateway/server/runtime.h"

/* What `cellblock doctor` and /v1/health do: runs a program in a new session's jail, and asks Linux
 * what protects it. The session is then deleted. */
struct checkup;

struct checkup_plan {
    struct runtime *runtime;
    const char *config_file; /* for the advice; may be NULL */
    struct owner *owner;     /* may be NULL */
    struct profile *profile;

    /* If the profile has an image: what ops_provide made of it. Used only by checkup_start. */
    const struct profile *with_image;

    /* Runs once, from the loop, and the checkup is then gone. `report` is as in report.h, and is
     * borrowed. It is NULL after an error, which says nothing of the host's health. */
    void (*done)(json_t *report, const struct error *err, void *context);
    void *context;
};

struct checkup *checkup_start(const struct checkup_plan *plan, struct error *err);

/* Accepts NULL. */
void checkup_cancel(struct checkup *checkup);
