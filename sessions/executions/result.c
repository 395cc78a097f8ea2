#include "sessions/executions/result.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "protocol/base/clock.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/jupyter/compose.h"
#include "protocol/nbformat/widgets.h"

/* The whole of a long traceback is in the outputs; the summary need not repeat it. */
#define MAX_ERROR_MEMBER_BYTES (256 * KIB)

/* Of the answers that a Jupyter client gives one cell, which are kept for a replay. */
#define MAX_ANSWER_BYTES (64 * KIB)

void execution_note_answer(struct execution *execution, const struct message *reply)
{
    AUTO_BUFFER struct buffer answer = {0};

    json_raw_decode(message_field(reply, PART_CONTENT, "value"), &answer);
    execution->answer_bytes += 1 + answer.len;
    if (execution->answer_bytes <= MAX_ANSWER_BYTES && !execution->result.asked_password)
        string_list_add(&execution->options.inputs, buffer_bytes(&answer).data);
}

void execution_set_error(struct execution *execution, const char *ename, const char *format, ...)
{
    struct bytes old = json_raw_member(buffer_bytes(&execution->result.error), "traceback");
    struct buffer error = {0};
    char evalue[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(evalue, sizeof(evalue), format, args);
    va_end(args);
    MEMBERS_WRITE(&error, MEMBER_TEXT("ename", ename), MEMBER_TEXT("evalue", evalue),
                  MEMBER_RAW("traceback", old.len > 0 ? old : BYTES("[]")));
    buffer_clear(&execution->result.error);
    execution->result.error = error;
}

static void add_string_member(struct buffer *out, const struct message *message, const char *key)
{
    AUTO_BUFFER struct buffer text = {0};

    json_raw_decode(message_field(message, PART_CONTENT, key), &text);
    members_add_key(out, key);
    json_raw_add_string(
        out, (struct bytes){buffer_bytes(&text).data,
                            text.len < MAX_ERROR_MEMBER_BYTES ? text.len : MAX_ERROR_MEMBER_BYTES});
}

/* From an error output or a failed reply, whichever says something. Both are hostile. */
static void copy_error(struct execution *execution, const struct message *message)
{
    struct json_raw_cursor lines = {.container = message_field(message, PART_CONTENT, "traceback")};
    struct buffer *out = &execution->result.error;

    if (message_field(message, PART_CONTENT, "ename").len == 0)
        return;
    buffer_clear(out);
    buffer_add(out, "{");
    add_string_member(out, message, "ename");
    add_string_member(out, message, "evalue");
    members_begin(out, "traceback", "[");
    for (size_t start = out->len; json_raw_next(&lines);) {
        if (!json_raw_is_string(lines.value) ||
            out->len - start + lines.value.len > MAX_ERROR_MEMBER_BYTES)
            continue;
        buffer_add(out, out->len > start ? "," : "");
        buffer_append(out, lines.value);
    }
    buffer_add(out, "]}");
}

/* IPython answers `len?` in its reply, and JupyterLab shows that among the outputs. */
static void take_page(struct execution *execution, const struct message *reply)
{
    struct json_raw_cursor payloads = {.container = message_field(reply, PART_CONTENT, "payload")};
    AUTO_BUFFER struct buffer content = {0};

    while (content.len == 0 && json_raw_next(&payloads)) {
        struct bytes data = json_raw_member(payloads.value, "data");

        if (json_raw_says(json_raw_member(payloads.value, "source"), "page") &&
            json_raw_is_object(data))
            members_replace(BYTES("{}"), "data", data, &content);
    }
    if (content.len == 0)
        return;

    AUTO_MESSAGE struct message *display =
        compose_message(&(struct author){0}, CHANNEL_IOPUB, "display_data",
                        reply->parts[PART_PARENT], buffer_bytes(&content));
    recording_add(&execution->recording, display);
}

static void take_reply(struct execution *execution, const struct message *reply)
{
    struct bytes status = message_field(reply, PART_CONTENT, "status");

    execution->result.reply = json_raw_says(status, "ok")      ? EXECUTION_OK
                              : json_raw_says(status, "error") ? EXECUTION_ERROR
                                                               : EXECUTION_ABORTED;
    if (execution->result.reply == EXECUTION_ERROR && execution->result.error.len == 0)
        copy_error(execution, reply);

    /* A stored cell's outputs are those that nbclient would give it. */
    if (execution->options.batch == 0)
        take_page(execution, reply);
}

static void take_count(struct execution *execution, const struct message *message)
{
    int64_t count;

    if (json_raw_integer(message_field(message, PART_CONTENT, "execution_count"), &count) &&
        count >= 0)
        execution->result.count = count;
}

void execution_follow(struct execution *execution, struct message *message)
{
    execution->is_dirty = true;
    execution->recording.truncated |= compose_has_mark(message, MARK_LEFT_OUT);
    if (compose_has_mark(message, MARK_DEADLINE)) {
        execution->result.cause = CAUSE_TIMEOUT;
        if (execution->is_ours)
            return; /* its status says as much */
    }

    AUTO_MESSAGE struct message *shown = widgets_follow(&execution->widgets, message);
    if (recording_add(&execution->recording, shown)) {
        if (message_is(message, "error"))
            copy_error(execution, message);
    } else if (message_is(message, "execute_reply")) {
        execution_take_step(execution, STEP_REPLY);
        take_reply(execution, message);
        take_count(execution, message);
    } else if (message_is(message, "execute_input")) {
        execution->result.has_input_echo = true;
        take_count(execution, message);
    } else if (message_is(message, "input_request")) {
        execution->result.asked_password |=
            bytes_is(message_field(message, PART_CONTENT, "password"), "true");
    } else if (message_is_status(message, "idle")) {
        execution_take_step(execution, STEP_IDLE);
    } else if (message_is_status(message, "busy") && execution->result.started_us == 0) {
        execution_take_step(execution, STEP_BUSY);
        execution->result.started_us = clock_wall_us();
    }
}

/* When the kernel says that it sent the message, if that is believable, and otherwise now. */
static int64_t sent_at_us(const struct message *message)
{
    AUTO_BUFFER struct buffer date = {0};
    int64_t now_us = clock_wall_us();
    int64_t at_us;

    json_raw_decode(message_field(message, PART_HEADER, "date"), &date);
    return clock_parse(buffer_bytes(&date).data, &at_us) && at_us > 0 ? MIN(at_us, now_us) : now_us;
}

void execution_follow_replayed(struct execution *execution, struct message *message)
{
    if (message_is_status(message, "busy")) {
        execution->result.started_us = MIN(execution->result.started_us, sent_at_us(message));
    } else if (message_is_status(message, "idle") && execution->result.started_us != 0) {
        execution->result.duration_us = MAX(sent_at_us(message) - execution->result.started_us, 1);
    } else if (message_is(message, "input_request") && execution->is_ours) {
        /* That it asks again shows that the last was answered. */
        execution->inputs_used += execution->recovery.prompt != NULL;
        message_release(execution->recovery.prompt);
        execution->recovery.prompt = message_retain(message);
    }
}

void execution_judge(struct execution *execution, bool was_interrupted)
{
    struct execution_result *result = &execution->result;
    struct bytes ename = json_raw_member(buffer_bytes(&result->error), "ename");
    bool failed = result->reply != EXECUTION_OK;

    result->status = result->reply;
    if (result->cause == CAUSE_TIMEOUT) {
        result->status = EXECUTION_TIMEOUT;
        execution_set_error(execution, "Timeout",
                            "the cell passed its limit of %g s (timeout_s); %s",
                            execution->options.timeout_s,
                            result->variables == VARIABLES_RESTORED ? "its variables were restored"
                            : result->variables == VARIABLES_LOST
                                ? "the kernel did not survive the interrupt, so its state was lost"
                                : "it was interrupted, and its variables are kept");
    } else if (result->reply == EXECUTION_DIED) {
        return;
    } else if (result->cause == CAUSE_NO_INPUT && (failed || was_interrupted)) {
        result->status = EXECUTION_ERROR;
        execution_set_error(execution, "InputRequired",
                            "the cell asked for more input than \"inputs\" supplied");
    } else if (failed && result->has_input_echo && result->variables != VARIABLES_LOST &&
               (was_interrupted || json_raw_says(ename, "KeyboardInterrupt"))) {
        result->status = EXECUTION_INTERRUPTED;
    } else if (!failed) {
        buffer_clear(&result->error); /* code may display an error and carry on */
    } else if (result->reply == EXECUTION_ERROR && result->error.len == 0) {
        execution_set_error(execution, "Error", "the kernel did not say what failed");
    }
}
