#include "gateway/fronts/v1/order.h"

#include <math.h>
#include <stdlib.h>

#include "gateway/http/response.h"
#include "protocol/base/json_field.h"
#include "protocol/nbformat/sql_options.h"
#include "sessions/kernel/public.h"

enum {
    DEFAULT_TABLE_ROWS = 20
};

void order_clear(struct order *order)
{
    string_list_clear(&order->request.options.inputs);
    free((char *)order->request.options.sql);
    free((char *)order->request.options.functions);
}

static bool read_sql_options(const json_t *body, const char **out, struct error *err)
{
    const char *parameters = NULL;
    const char *variable = NULL;
    char *options = NULL;
    bool is_valid = json_field_string(body, "parameters", &parameters, err) &&
                    json_field_string(body, "result_variable", &variable, err) &&
                    sql_options_make(parameters, variable, &options, err);

    *out = options;
    return is_valid;
}

static bool read_functions(const json_t *body, struct execution_options *options, struct error *err)
{
    json_t *offer = NULL;

    options->call_timeout_s = HOST_CALL_DEFAULT_TIMEOUT_S;
    return json_field_object(body, "functions", &offer, err) &&
           function_offer_read(offer, &options->functions, err) &&
           json_field_number(body, "call_timeout_s", 0.001, V1_LONGEST_S, &options->call_timeout_s,
                             err);
}

bool order_read_options(const struct call *call, struct order *order, struct error *err)
{
    struct execution_request *request = &order->request;
    json_t *body = call->body;

    request->options.table_rows = DEFAULT_TABLE_ROWS;
    request->options.actor = call->caller->name;
    return json_field_string(body, "kernel", &request->kernel, err) &&
           json_field_number(body, "timeout_s", 0.001, V1_LONGEST_S, &request->options.timeout_s,
                             err) &&
           json_field_bool(body, "restore_on_failure", &request->options.restores, err) &&
           read_sql_options(body, &request->options.sql, err) &&
           read_functions(body, &request->options, err) &&
           json_field_strings(body, "inputs", &request->options.inputs, err) &&
           json_field_integer(body, "inline_bytes", 1, INT32_MAX, &order->inline_bytes, err) &&
           json_field_integer(body, "table_rows", 0, TABLE_MAX_ROWS, &request->options.table_rows,
                              err);
}

static bool check_mode(const struct order *order, struct error *err)
{
    return !order->request.options.functions || order->mode != V1_WAIT ||
           error_set(err, ERROR_INVALID,
                     "\"functions\" need \"mode\": \"stream\" or \"detach\", to receive the calls");
}

bool order_read(const struct call *call, const char *const keys[], struct order *order,
                struct error *err)
{
    return json_field_only(call->body, keys, err) && v1_read_mode(call, &order->mode, err) &&
           v1_read_idempotency(call, &order->request.idempotency, err) &&
           order_read_options(call, order, err) && check_mode(order, err);
}

bool order_read_code(const struct call *call, struct order *order, struct error *err)
{
    const char *code = NULL;

    if (!json_field_require(call->body, "code", err) ||
        !json_field_string(call->body, "code", &code, err))
        return false;
    order->request.code = bytes_of(code);
    return true;
}

struct execution_reply order_plan_reply(const struct call *call, const struct order *order,
                                        struct session *session, const int64_t *key)
{
    return (struct execution_reply){.v1 = call->front,
                                    .request = call->request,
                                    .session = session,
                                    .keys = key,
                                    .count = 1,
                                    .inline_bytes = (size_t)order->inline_bytes,
                                    .takes_calls = order->request.options.functions != NULL};
}

void order_answer(const struct execution_reply *reply, enum v1_mode mode)
{
    http_request_note_effect(reply->request);
    if (mode == V1_DETACH)
        execution_reply_now(reply, 202);
    else if (mode == V1_STREAM)
        execution_reply_stream(reply, 0);
    else
        execution_reply_when_done(reply, INFINITY);
}
