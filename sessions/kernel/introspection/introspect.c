#include "sessions/kernel/introspection/introspect.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "sessions/kernel/internal_requests.h"
#include "sessions/kernel/introspection/answers.h"
#include "sessions/kernel/introspection/python.h"
#include "sessions/kernel/introspection/scripts.h"
#include "sessions/kernel/kernel_state.h"
#include "sessions/kernelspec/public.h"

struct question {
    bool (*read)(const struct question *question, const struct message *reply, struct buffer *out,
                 struct error *err);
    struct answer_receiver receiver;
    int64_t position, length; /* in code points, if it is about some code */
};

static void on_reply(const struct message *reply, const struct error *failure, void *context)
{
    const struct question *question = context;
    AUTO_BUFFER struct buffer answer = {0};
    struct error err;

    if (reply && reply->parts[PART_CONTENT].len > INTROSPECT_MAX_ANSWER_BYTES) {
        error_set(&err, ERROR_CONFLICT, "the kernel's answer is over the limit of %d bytes",
                  INTROSPECT_MAX_ANSWER_BYTES);
        failure = &err;
    } else if (reply && !question->read(question, reply, &answer, &err)) {
        failure = &err;
    }
    question->receiver.done(buffer_bytes(&answer), failure, question->receiver.context);
}

static struct question *keep(struct question question)
{
    struct question *kept = alloc_zeroed(sizeof(*kept));

    *kept = question;
    return kept;
}

/* Ties the question's life to that of its query, which may have failed to be. */
static struct query *hand_over(struct question *question, struct query *query)
{
    if (query)
        query_own_context(query);
    else
        free(question);
    return query;
}

static double patience_s(const struct kernel *kernel)
{
    const char *state = kernel_state(kernel);
    bool is_starting = strcmp(state, "starting") == 0 || strcmp(state, "restarting") == 0;
    int64_t start_ms = kernel->set->startup->timeout_ms;

    return INTROSPECT_TIMEOUT_S + (is_starting ? (double)start_ms / 1000 : 0);
}

static struct query *ask(struct kernel *kernel, const char *type, const struct buffer *content,
                         struct question question, struct error *err)
{
    struct question *kept = keep(question);

    return hand_over(kept, query_send(kernel, type, buffer_bytes(content), patience_s(kernel),
                                      on_reply, kept, err));
}

static bool read_python_variables(const struct question *question, const struct message *reply,
                                  struct buffer *out, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    return python_read_answer(reply, &text, err) &&
           answers_variables(buffer_bytes(&text), out, err);
}

static struct query *ask_python_for_variables(struct kernel *kernel,
                                              struct answer_receiver receiver, struct error *err)
{
    AUTO_FREE char *call = alloc_format("describe(%d)", INTROSPECT_MAX_VARIABLES);
    struct question *kept =
        keep((struct question){.read = read_python_variables, .receiver = receiver});

    return hand_over(
        kept, python_ask(kernel, PYTHON_VARIABLES, call, patience_s(kernel), on_reply, kept, err));
}

static bool read_displayed_variables(const struct question *question, const struct message *display,
                                     struct buffer *out, struct error *err)
{
    struct bytes data = message_field(display, PART_CONTENT, "data");
    AUTO_BUFFER struct buffer text = {0};

    json_raw_decode(json_raw_member(data, INTERNAL_REQUESTS_ANSWER_TYPE), &text);
    return answers_variables(buffer_bytes(&text), out, err);
}

/* IRkernel ignores user_expressions, but lets a silent cell display. */
static struct query *ask_r_for_variables(struct kernel *kernel, struct answer_receiver receiver,
                                         struct error *err)
{
    AUTO_FREE char *code =
        alloc_format("base::eval(base::quote(%s), base::baseenv())('%s', %d)", script_r_variables,
                     INTERNAL_REQUESTS_ANSWER_TYPE, INTROSPECT_MAX_VARIABLES);
    AUTO_BUFFER struct buffer content = {0};

    query_write_silent(&content, bytes_of(code), NULL);

    struct query *query =
        ask(kernel, "execute_request", &content,
            (struct question){.read = read_displayed_variables, .receiver = receiver}, err);
    if (query)
        query_expect_display(query);
    return query;
}

struct query *introspect_variables(struct kernel *kernel, struct answer_receiver receiver,
                                   struct error *err)
{
    const struct kernelspec *spec = kernel_spec(kernel);

    if (catalog_speaks(spec, "python"))
        return ask_python_for_variables(kernel, receiver, err);
    if (catalog_speaks(spec, "r"))
        return ask_r_for_variables(kernel, receiver, err);
    error_set(err, ERROR_INVALID,
              "variables can be listed only for Python and R, and the kernel \"%s\" is neither",
              spec->name);
    return NULL;
}

/* Begins a request's content with the code and the cursor, and notes them in `question`. */
static bool open_content(struct code_position cursor, struct question *question,
                         struct buffer *content, struct error *err)
{
    for (size_t i = 0; i < cursor.code.len; i++)
        question->length += ((unsigned char)cursor.code.data[i] & 0xc0) != 0x80;
    if (cursor.position > question->length) {
        return error_set(err, ERROR_INVALID,
                         "\"cursor_pos\" is past the end of the code, which has %" PRId64
                         " code points",
                         question->length);
    }
    question->position = cursor.position < 0 ? question->length : cursor.position;
    MEMBERS_OPEN(content, MEMBER_INT("cursor_pos", question->position),
                 MEMBER_STRING("code", cursor.code));
    return true;
}

static bool read_completion(const struct question *question, const struct message *reply,
                            struct buffer *out, struct error *err)
{
    answers_completion(reply->parts[PART_CONTENT], question->position, question->length, out);
    return true;
}

struct query *introspect_complete(struct kernel *kernel, struct code_position cursor,
                                  struct answer_receiver receiver, struct error *err)
{
    struct question question = {.read = read_completion, .receiver = receiver};
    AUTO_BUFFER struct buffer content = {0};

    if (!open_content(cursor, &question, &content, err))
        return NULL;
    buffer_add(&content, "}");
    return ask(kernel, "complete_request", &content, question, err);
}

static bool read_inspection(const struct question *question, const struct message *reply,
                            struct buffer *out, struct error *err)
{
    answers_inspection(reply->parts[PART_CONTENT], out);
    return true;
}

struct query *introspect_inspect(struct kernel *kernel, struct code_position cursor,
                                 int detail_level, struct answer_receiver receiver,
                                 struct error *err)
{
    struct question question = {.read = read_inspection, .receiver = receiver};
    AUTO_BUFFER struct buffer content = {0};

    if (!open_content(cursor, &question, &content, err))
        return NULL;
    MEMBERS_CLOSE(&content, MEMBER_INT("detail_level", detail_level));
    return ask(kernel, "inspect_request", &content, question, err);
}
