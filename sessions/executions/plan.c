#include "sessions/executions/plan.h"

#include <math.h>
#include <stddef.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/jupyter/compose.h"
#include "sessions/executions/function_offer.h"
#include "sessions/kernel/public.h"

/* The keys are stored, so they stay as they are when a member is renamed. */
struct field {
    const char *key;
    size_t offset;
};

#define AT(member) offsetof(struct execution, member)

static const struct field flags[] = {
    {"input_echo", AT(result.has_input_echo)},          {"cancelled", AT(is_cancelled)},
    {"may_be_table", AT(result.may_be_table)},          {"clears", AT(recording.clears_at_next[0])},
    {"widget_clears", AT(recording.clears_at_next[1])},
};

/* Each flag stands for one value of an enum. Of two for one member, the later counts. */
static const struct choice {
    const char *key;
    size_t offset;
    unsigned value;
} choices[] = {
    {"lacked_input", AT(result.cause), CAUSE_NO_INPUT},
    {"timed_out", AT(result.cause), CAUSE_TIMEOUT},
    {"tentative", AT(after_crash), AFTER_CRASH_ABORT_BATCH},
    {"withdraws_earlier", AT(after_crash), AFTER_CRASH_ABORT_EARLIER},
};

/* Each has 64 bits. */
static const struct field numbers[] = {
    {"started", AT(result.started_us)},
    {"captor", AT(recording.captor)},
    {"written_captor", AT(recording.written_captor)},
    {"captor_number", AT(recording.captor_number)},
};

struct message *plan_compose_request(struct bytes code, bool is_sql,
                                     const struct execution_options *options)
{
    AUTO_FREE char *python = is_sql ? sql_to_python(code, options->sql) : NULL;
    AUTO_BUFFER struct buffer content = {0};

    buffer_add(&content, "{");
    members_add_key(&content, "code");
    json_raw_add_string(&content, python ? bytes_of(python) : code);
    MEMBERS_CLOSE(&content, MEMBER_BOOL("silent", false), MEMBER_BOOL("store_history", true),
                  MEMBER_LITERAL("user_expressions", "{}"), MEMBER_BOOL("allow_stdin", true),
                  MEMBER_BOOL("stop_on_error", false));

    AUTO_MESSAGE struct message *request = compose_message(
        &(struct author){0}, CHANNEL_SHELL, "execute_request", BYTES("{}"), buffer_bytes(&content));
    if (options->table_rows == 0 && !options->functions)
        return TAKE(request);

    AUTO_BUFFER struct buffer metadata = {0};
    buffer_add(&metadata, options->table_rows > 0 ? TABLE_REQUEST_METADATA : "{}");
    metadata.len--; /* reopens the object */
    if (options->functions)
        function_offer_add_metadata(options, &metadata);
    buffer_add(&metadata, "}");
    return alloc_check(
        message_with_part(request, PART_METADATA, buffer_bytes(&metadata), &(struct error){0}));
}

static json_t *describe_request(const struct plan *plan)
{
    const struct execution_options *options = &plan->options;
    struct bytes header = plan->request->parts[PART_HEADER];

    return json_pack(
        "{ss% so so sI ss* sI si sb sb sb sb sI sb sI ss*}", "header", header.data, header.len,
        "inputs", string_list_to_json(&options->inputs), "env", string_list_to_json(&options->env),
        "table_rows", (json_int_t)options->table_rows, "actor", options->actor, "batch",
        (json_int_t)options->batch, "condition", plan->condition, "stops_batch",
        options->stops_batch, "may_raise", options->may_raise, "restores", options->restores,
        "json", options->wants_json, "previous", (json_int_t)plan->previous_key, "replay",
        options->is_replay, "stop_line", (json_int_t)options->stop_line, "sql", options->sql);
}

char *plan_write(const struct plan *plan)
{
    AUTO_JSON json_t *json = plan->request ? describe_request(plan) : json_object();

    if (!json)
        return NULL;
    json_object_set_new(json, "kernel", json_integer(plan->kernel_number));
    json_object_set_new(json, "timeout_us", json_integer(llround(plan->options.timeout_s * 1e6)));
    if (plan->options.functions) {
        json_object_update_new(
            json, json_pack("{ss sI sI}", "functions", plan->options.functions, "call_timeout_us",
                            (json_int_t)llround(plan->options.call_timeout_s * 1e6),
                            "max_call_bytes", (json_int_t)plan->options.max_call_bytes));
    }
    return json_to_text(json);
}

void plan_apply(const struct plan *plan, struct execution *execution)
{
    execution->options = execution_options_copy(&plan->options);
    execution->is_ours = plan->request != NULL;
    execution->request = plan->request ? message_retain(plan->request) : NULL;
}

static int64_t number_of(const json_t *json, const char *key)
{
    return json_integer_value(json_object_get(json, key));
}

static bool flag_of(const json_t *json, const char *key)
{
    return json_is_true(json_object_get(json, key));
}

static const char *text_of(const json_t *json, const char *key)
{
    return json_string_value(json_object_get(json, key));
}

static bool read_options(const json_t *json, struct execution_options *options, struct error *err)
{
    *options = (struct execution_options){.timeout_s = (double)number_of(json, "timeout_us") / 1e6,
                                          .table_rows = number_of(json, "table_rows"),
                                          .actor = alloc_string(text_of(json, "actor")),
                                          .sql = alloc_string(text_of(json, "sql")),
                                          .batch = (uint64_t)number_of(json, "batch"),
                                          .stops_batch = flag_of(json, "stops_batch"),
                                          .may_raise = flag_of(json, "may_raise"),
                                          .restores = flag_of(json, "restores"),
                                          .wants_json = flag_of(json, "json"),
                                          .is_replay = flag_of(json, "replay"),
                                          .stop_line = number_of(json, "stop_line")};
    options->functions = alloc_string(text_of(json, "functions"));
    options->call_timeout_s = (double)number_of(json, "call_timeout_us") / 1e6;
    options->max_call_bytes = number_of(json, "max_call_bytes");
    return json_field_strings(json, "inputs", &options->inputs, err) &&
           json_field_strings(json, "env", &options->env, err);
}

bool plan_read(struct bytes text, struct bytes code, bool is_sql, struct execution *execution,
               struct plan *plan, struct error *err)
{
    AUTO_JSON json_t *json = json_parse_object(text, err);

    if (!json || !read_options(json, &execution->options, err))
        return false;
    *plan = (struct plan){.kernel_number = (uint32_t)number_of(json, "kernel"),
                          .condition = (enum plan_condition)number_of(json, "condition"),
                          .previous_key = number_of(json, "previous")};
    execution->is_ours = text_of(json, "header") != NULL;
    if (!execution->is_ours)
        return true;

    AUTO_MESSAGE struct message *model = plan_compose_request(code, is_sql, &execution->options);
    execution->request =
        message_with_part(model, PART_HEADER, bytes_of(text_of(json, "header")), err);
    return execution->request != NULL;
}

char *progress_write(const struct execution *execution)
{
    const char *base = (const char *)execution;
    AUTO_JSON json_t *json = json_pack(
        "{ss sI sI ss so*}", "reply", execution_status_name(execution->result.reply), "inputs_used",
        (json_int_t)execution->inputs_used, "capture_depth",
        (json_int_t)execution->recording.capture_depth, "seed", execution->seed.text, "error",
        execution->result.error.len > 0 ? json_lossy_string(execution->result.error.data) : NULL);
    int64_t number;

    if (execution->state == STATE_IDLE || execution->state == STATE_ANSWERED)
        json_object_set_new(json, "idle", json_true());
    if (execution->result.variables == VARIABLES_DROPPED)
        json_object_set_new(json, "undone", json_true());
    for (const struct choice *choice = choices; choice < choices + ARRAY_LEN(choices); choice++) {
        if (*(const unsigned *)(base + choice->offset) == choice->value)
            json_object_set_new(json, choice->key, json_true());
    }
    for (const struct field *flag = flags; flag < flags + ARRAY_LEN(flags); flag++) {
        if (base[flag->offset])
            json_object_set_new(json, flag->key, json_true());
    }
    for (const struct field *field = numbers; field < numbers + ARRAY_LEN(numbers); field++) {
        memcpy(&number, base + field->offset, sizeof(number));
        if (number != 0)
            json_object_set_new(json, field->key, json_integer(number));
    }
    return json_to_text(json);
}

void progress_read(struct bytes text, struct execution *execution)
{
    char *base = (char *)execution;
    AUTO_JSON json_t *json = text.len > 0 ? json_parse_object(text, &(struct error){0}) : NULL;

    if (!text_of(json, "reply"))
        return;
    execution->result.reply = execution_status_parse(text_of(json, "reply"));
    execution->inputs_used = (size_t)number_of(json, "inputs_used");
    execution->recording.capture_depth = (unsigned)number_of(json, "capture_depth");
    execution->seed = uuid_of(text_of(json, "seed") ?: "");
    if (text_of(json, "error"))
        buffer_add(&execution->result.error, text_of(json, "error"));
    for (const struct field *flag = flags; flag < flags + ARRAY_LEN(flags); flag++)
        *(bool *)(base + flag->offset) = flag_of(json, flag->key);
    for (const struct field *field = numbers; field < numbers + ARRAY_LEN(numbers); field++)
        memcpy(base + field->offset, &(int64_t){number_of(json, field->key)}, sizeof(int64_t));
    for (const struct choice *choice = choices; choice < choices + ARRAY_LEN(choices); choice++) {
        if (flag_of(json, choice->key))
            *(unsigned *)(base + choice->offset) = choice->value;
    }
    if (flag_of(json, "undone") && execution->result.variables == VARIABLES_KEPT)
        execution->result.variables = VARIABLES_DROPPED;
    if (execution->result.started_us != 0)
        execution_take_step(execution, STEP_BUSY);
    if (execution->result.reply != EXECUTION_QUEUED)
        execution_take_step(execution, STEP_REPLY);
    if (flag_of(json, "idle"))
        execution_take_step(execution, STEP_IDLE);
}
