#pragma once

#include "gateway/client/job.h"

/* Runs one execution, and follows it to its end. */

struct follow_plan {
    const char *route; /* below the session's path, as "/execute" */
    json_t *body;      /* gets its "mode" here */

    /* Either may be NULL. `on_output` takes one of nbformat's outputs, as raw JSON. */
    bool (*on_output)(struct bytes output, void *context, struct error *err);
    void (*on_tick)(void *context);
    void *context;
};

/* Appends the finished execution to `result`, as raw JSON. A broken connection is taken up where it
 * broke. An interrupt is passed on to the kernel; a second, or ten seconds, ends the wait. */
bool follow_execution(struct job *job, const struct follow_plan *plan, struct buffer *result,
                      struct error *err);

/* The exit status that suits a finished execution. */
int follow_exit_status(struct bytes execution);

/* What Python's sys.exit() asked for, going by an error's name and value; or else -1. */
int follow_requested_status(struct bytes error);

/* Why one did not succeed, in a line, with the flag that would help. The caller frees it. */
char *follow_explain(struct bytes execution);
