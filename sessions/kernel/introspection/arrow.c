#include "sessions/kernel/introspection/arrow.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/uuid.h"
#include "sessions/kernel/introspection/python.h"

/* `begin` has loaded it. */
#define MODULE "__import__('sys').modules['_cellblock.arrow_stream']"

struct arrow_reader {
    struct kernel *kernel; /* NULL once its process has ended */
    struct observer watcher;
    struct uuid name;
    struct query *query;
    int64_t read_bytes;
    bool has_ended;
    void (*on_piece)(struct bytes piece, const struct error *err, void *context);
    void *context;
};

static bool decode(struct arrow_reader *reader, const struct message *reply, struct buffer *piece,
                   struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!python_read_answer(reply, &text, err))
        return false;
    if (text.len < 2 || text.len > (size_t)2 * ARROW_MAX_PIECE_BYTES ||
        !base64_decode(bytes_slice(buffer_bytes(&text), 1, text.len - 1), piece))
        return error_set(err, ERROR_CONFLICT, "the kernel's answer is no piece of a table");
    reader->read_bytes += (int64_t)piece->len;
    reader->has_ended = piece->len == 0;
    return reader->read_bytes <= ARROW_MAX_BYTES ||
           error_set(err, ERROR_TOO_LARGE, "the table is over 8 GiB");
}

static void on_reply(const struct message *reply, const struct error *failure, void *context)
{
    struct arrow_reader *reader = context;
    AUTO_BUFFER struct buffer piece = {0};
    struct error err;

    reader->query = NULL;
    if (reply && !decode(reader, reply, &piece, &err))
        failure = &err;
    reader->on_piece(buffer_bytes(&piece), failure, reader->context);
}

/* A query that waits hears of the same change after this, and reports it. */
static void on_change(enum kernel_change change, void *context)
{
    struct arrow_reader *reader = context;

    if (change == KERNEL_READY)
        return;
    observer_remove(&reader->watcher);
    reader->kernel = NULL;
}

struct arrow_reader *arrow_read(struct kernel *kernel, const struct arrow_request *request,
                                void (*on_piece)(struct bytes piece, const struct error *err,
                                                 void *context),
                                void *context, struct error *err)
{
    AUTO_FREE struct arrow_reader *reader = alloc_zeroed(sizeof(*reader));
    AUTO_BUFFER struct buffer call = {0};

    *reader = (struct arrow_reader){
        .kernel = kernel,
        .watcher = {.on_change = on_change, .context = reader},
        .name = uuid_new(),
        .on_piece = on_piece,
        .context = context,
    };
    buffer_format(&call, "begin('%s', ", reader->name.text);
    python_add_literal(&call, request->execution);
    buffer_format(&call, ".decode(), %" PRId64 ", %" PRId64 ")", request->execution_count,
                  MIN(request->message_bytes / 2, ARROW_MAX_PIECE_BYTES));
    kernel_observe(kernel, &reader->watcher);
    reader->query =
        python_ask(kernel, PYTHON_ARROW, call.data, ARROW_TIMEOUT_S, on_reply, reader, err);
    if (reader->query)
        return TAKE(reader);
    observer_remove(&reader->watcher);
    return NULL;
}

static void write_call(const struct arrow_reader *reader, const char *function, struct buffer *out)
{
    AUTO_FREE char *call = alloc_format(MODULE ".%s('%s')", function, reader->name.text);

    query_write_silent(out, BYTES(""), call);
}

bool arrow_read_more(struct arrow_reader *reader, struct error *err)
{
    AUTO_BUFFER struct buffer content = {0};

    if (reader->query)
        return true;
    if (!reader->kernel)
        return error_set(err, ERROR_CONFLICT, "the kernel ended before it had given the table");
    write_call(reader, "more", &content);
    reader->query = query_send(reader->kernel, "execute_request", buffer_bytes(&content),
                               ARROW_TIMEOUT_S, on_reply, reader, err);
    return reader->query != NULL;
}

void arrow_reader_free(struct arrow_reader *reader)
{
    AUTO_BUFFER struct buffer content = {0};

    if (!reader)
        return;
    query_cancel(reader->query);
    observer_remove(&reader->watcher);
    if (reader->kernel && !reader->has_ended) {
        write_call(reader, "forget", &content);
        query_post(reader->kernel, buffer_bytes(&content));
    }
    free(reader);
}
