#pragma once

#include "sessions/executions/execution.h"

/* What the next gateway needs to carry on with an unfinished execution. Its plan, which says how to
 * run it, is stored as it is created. Its progress is stored with its output. */

/* What must have become of the execution before it, in the same batch. */
enum plan_condition {
    PLAN_ALWAYS = 0,
    PLAN_AFTER_OK = 1,
    PLAN_AFTER_OK_OR_ERROR = 2,
};

struct plan {
    uint32_t kernel_number;
    struct execution_options options;

    /* These are NULL and 0 for a Jupyter client's execution. */
    struct message *request;
    enum plan_condition condition;
    int64_t previous_key; /* of the execution that the condition is about */
};

/* The caller frees it. NULL if something in it is not UTF-8. */
char *plan_write(const struct plan *plan);

/* Copies the options, and retains the request. */
void plan_apply(const struct plan *plan, struct execution *execution);

/* Applies a stored plan, and fills `plan` but for its options and request. */
bool plan_read(struct bytes text, struct bytes code, bool is_sql, struct execution *execution,
               struct plan *plan, struct error *err);

/* A new execute_request. */
struct message *plan_compose_request(struct bytes code, bool is_sql,
                                     const struct execution_options *options);

/* The caller frees it. */
char *progress_write(const struct execution *execution);

/* Takes an execution in STATE_SENT as far as it had come. Accepts no bytes. */
void progress_read(struct bytes text, struct execution *execution);
