#pragma once

#include "gateway/fronts/v1/execution_reply.h"
#include "sessions/executions/public.h"

#define RUN_KEYS "timeout_s", "inputs", "mode", "inline_bytes", "table_rows", "restore_on_failure"
#define CELL_KEYS "parameters", "result_variable", "functions", "call_timeout_s"

/* What a body says about running and answering. Starts as {0}. */
struct order {
    struct execution_request request;
    enum v1_mode mode;
    int64_t inline_bytes;
};

void order_clear(struct order *order);
#define AUTO_ORDER CLEANUP(order_clear)

/* All but the code. `keys` are those that the body may have. */
bool order_read(const struct call *call, const char *const keys[], struct order *order,
                struct error *err);

/* These two read only the body, so the call need have no request. */
bool order_read_options(const struct call *call, struct order *order, struct error *err);
bool order_read_code(const struct call *call, struct order *order, struct error *err);

struct execution_reply order_plan_reply(const struct call *call, const struct order *order,
                                        struct session *session, const int64_t *key);

void order_answer(const struct execution_reply *reply, enum v1_mode mode);
