#include "gateway/client/event_source.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_raw.h"

enum {
    FIRST_RETRY_MS = 100,
    LAST_RETRY_MS = 6400,
};

static bool take_event(const struct sse_event *event, void *context, struct error *err)
{
    struct event_source *source = context;
    AUTO_BUFFER struct buffer message = {0};

    if (!json_check_object(event->data))
        return error_set(err, ERROR_FAILED, "the server sent an event that is not JSON");
    if (event->id.len > 0)
        alloc_replace(&source->cursor, event->id.data);
    if (bytes_is(event->name, "problem")) {
        json_raw_decode(json_raw_member(event->data, "message"), &message);
        return error_set(err, ERROR_FAILED, "%s", buffer_bytes(&message).data);
    }
    if (source->is_done)
        return true;
    source->is_done = bytes_is(event->name, "done");
    return source->take(event, source->context, err);
}

static bool take_piece(struct bytes piece, void *context, struct error *err)
{
    struct event_source *source = context;

    source->retry_ms = FIRST_RETRY_MS;
    return sse_feed(&source->parser, piece, err);
}

static bool go_on(void *context)
{
    const struct event_source *source = context;

    return source->go_on(source->context);
}

static bool read_once(struct event_source *source, struct error *err)
{
    AUTO_FREE char *after = address_escape(source->cursor ?: "");
    AUTO_FREE char *path = alloc_format("%s%s%s", source->path, after[0] ? "after=" : "", after);
    struct api_request request = {"GET", path, .take = take_piece, .go_on = go_on,
                                  .context = source};

    sse_clear(&source->parser);
    source->parser = (struct sse_parser){API_MAX_REPLY_BYTES, take_event, .context = source};
    if (api_send(source->job->server.api, &request, err)) {
        error_set(err, ERROR_UNAVAILABLE, "the server hung up before the code had finished");
        err->errnum = ECONNRESET;
    }
    return source->is_done;
}

bool event_source_read(struct event_source *source, struct error *err)
{
    source->retry_ms = FIRST_RETRY_MS;
    while (!read_once(source, err)) {
        if (err->errnum != ECONNRESET || source->job->server.pid > 0 ||
            source->retry_ms > LAST_RETRY_MS)
            return false;
        poll(NULL, 0, source->retry_ms);
        source->retry_ms *= 2;
    }
    return true;
}

void event_source_clear(struct event_source *source)
{
    free(source->cursor);
    sse_clear(&source->parser);
}
