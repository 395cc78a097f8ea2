/* The whole of an execution's table, passed on from its kernel as the client reads it. */

#include <stdlib.h>

#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/front.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "gateway/http/stream.h"
#include "protocol/base/alloc.h"
#include "sessions/executions/public.h"
#include "sessions/kernel/public.h"

struct delivery {
    struct http_request *request; /* until the first piece */
    struct http_stream *stream;   /* from then on */
    struct arrow_reader *reader;
};

static void end(void *context)
{
    struct delivery *delivery = context;

    arrow_reader_free(delivery->reader);
    free(delivery);
}

static void go_on(void *context)
{
    struct delivery *delivery = context;

    if (!http_stream_is_writable(delivery->stream) ||
        arrow_read_more(delivery->reader, &(struct error){0}))
        return;
    http_stream_abort(delivery->stream);
    end(delivery);
}

static void on_piece(struct bytes piece, const struct error *err, void *context)
{
    static const struct http_stream_handlers handlers = {go_on, end};
    struct delivery *delivery = context;

    if (!err && !delivery->stream)
        delivery->stream =
            http_respond_stream(TAKE(delivery->request), 200, "application/vnd.apache.arrow.stream",
                                -1, &handlers, delivery);
    if (!err && piece.len > 0) {
        http_stream_write(delivery->stream, piece);
        go_on(delivery);
        return;
    }
    if (!err)
        http_stream_end(delivery->stream);
    else if (delivery->stream)
        http_stream_abort(delivery->stream);
    else
        http_respond_error(delivery->request, err);
    end(delivery);
}

/* What is needed of an execution's row, which cannot be held while a kernel is sent anything. */
struct result {
    int64_t count;
    struct buffer kernel;
    struct buffer id;
};

static void result_clear(struct result *result)
{
    buffer_clear(&result->kernel);
    buffer_clear(&result->id);
}

static bool find_result(const struct call *call, struct result *result, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};
    CLEANUP(execution_row_clear) struct execution_row row = {0};
    int64_t key;

    if (!v1_find(call, &found, err) ||
        !history_find(v1->store, found.record, call->params[1], &key, err) ||
        !history_read_row(v1->store, key, &row, err))
        return false;
    if (row.table.len == 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "the execution has no table: it must have ended with a DataFrame, a "
                         "Series or a query, and with a \"table_rows\" above 0");
    result->count = row.count;
    buffer_append(&result->kernel, row.kernel);
    buffer_add(&result->id, row.id);
    return true;
}

static bool get_table(const struct call *call, struct error *err)
{
    CLEANUP(result_clear) struct result result = {0};
    struct session *session = find_result(call, &result, err) ? v1_find_loaded(call, err) : NULL;
    struct kernel *kernel =
        session ? session_choose_kernel(session, result.kernel.data, err) : NULL;

    if (!kernel || !session_check_awake(session, err))
        return false;

    struct arrow_request request = {buffer_bytes(&result.id), result.count,
                                    session_limits(session)->message_bytes};
    AUTO_FREE struct delivery *delivery = alloc_zeroed(sizeof(*delivery));

    delivery->request = call->request;
    delivery->reader = arrow_read(kernel, &request, on_piece, delivery, err);
    if (!delivery->reader)
        return false;
    session_touch(session);
    http_request_on_cancel(call->request, end, TAKE(delivery));
    return true;
}

V1_LOADED(get_table)

const struct route v1_table_routes[] = {
    {"GET", "/v1/sessions/{id}/executions/{execution}/table", 0, get_table_loaded_awake, &by_id},
    {0},
};
