/* Watching a directory: as a stream, or as a watcher that its client polls. */

#include "gateway/fronts/e2b/watch.h"

#include <stdlib.h>

#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/entries.h"
#include "gateway/fronts/e2b/lease.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/rpc.h"
#include "gateway/fronts/e2b/users.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"
#include "sessions/workspace/public.h"

enum {
    MAX_WATCHES = 16 /* in one sandbox */
};

struct directory_watch {
    LIST_ENTRY(directory_watch) entry;
    struct lease *lease;
    struct uuid id;
    bool is_polled;
    struct dir_watch *dir_watch;
    bool is_reading;
    struct http_request *request; /* one that waits for the opening, or for a poll's events */
    struct rpc_stream *stream;
    json_t *unsent; /* the events of a poll whose client left */
};

static void watch_release(void *context)
{
    struct directory_watch *watch = context;

    LIST_REMOVE(watch, entry);
    dir_watch_close(watch->dir_watch);
    json_decref(watch->unsent);
    free(watch);
}

static void end(struct directory_watch *watch, const char *reason, const char *message)
{
    if (watch->stream)
        rpc_stream_end(watch->stream, reason, message);
    else if (watch->request)
        http_respond_problem(watch->request, 400, reason, "%s", message);
    watch_release(watch);
}

void watches_end(struct lease *lease)
{
    struct directory_watch *next;

    for (struct directory_watch *watch = LIST_FIRST(&lease->watches); watch; watch = next) {
        next = LIST_NEXT(watch, entry);
        end(watch, "not_running", "the sandbox has ended");
    }
}

static json_t *event_model(const struct sighting *sighting)
{
    static const char *const types[] = {
        [SIGHTING_CREATE] = "EVENT_TYPE_CREATE", [SIGHTING_WRITE] = "EVENT_TYPE_WRITE",
        [SIGHTING_REMOVE] = "EVENT_TYPE_REMOVE", [SIGHTING_RENAME] = "EVENT_TYPE_RENAME",
        [SIGHTING_CHMOD] = "EVENT_TYPE_CHMOD",
    };

    return json_pack("{so ss so*}", "name", json_lossy_string(sighting->name), "type",
                     types[sighting->kind], "entry",
                     sighting->entry.path ? entry_model(&sighting->entry) : NULL);
}

static void keep_streaming(void *context)
{
    struct directory_watch *watch = context;

    if (watch->is_reading || !rpc_stream_is_writable(watch->stream))
        return;
    watch->is_reading = true;
    dir_watch_read(watch->dir_watch, true);
}

static void on_open(void *context)
{
    static const struct http_stream_handlers handlers = {keep_streaming, watch_release};
    struct directory_watch *watch = context;
    struct http_request *request = TAKE(watch->request);

    if (watch->is_polled) {
        http_respond_json(request, 200, json_pack("{ss}", "watcherId", watch->id.text));
        return;
    }
    watch->stream =
        rpc_stream_open(watch->lease->e2b, request, JSON_TEXT({"keepalive":{}}), &handlers, watch);
    rpc_stream_send(watch->stream, BYTES(JSON_TEXT({"start":{}})));
    keep_streaming(watch);
}

static void answer_poll(struct directory_watch *watch)
{
    http_respond_json(TAKE(watch->request), 200, json_pack("{so}", "events", TAKE(watch->unsent)));
}

static void on_read(void *context, const struct sighting *sightings, size_t count)
{
    struct directory_watch *watch = context;

    watch->is_reading = false;
    if (watch->is_polled) {
        watch->unsent = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append_new(watch->unsent, event_model(&sightings[i]));
        if (watch->request)
            answer_poll(watch);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        AUTO_JSON json_t *message = json_pack("{so}", "filesystem", event_model(&sightings[i]));
        AUTO_FREE char *text = json_to_text(message);

        rpc_stream_send(watch->stream, bytes_of(text));
    }
    keep_streaming(watch);
}

static void on_failed(void *context, const struct error *err)
{
    end(context, http_error_reason(err), err->message);
}

static bool check_request(const struct call *call, struct error *err)
{
    const struct lease *lease = call->subject;
    const struct directory_watch *watch;
    size_t count = 0;

    LIST_FOREACH (watch, &lease->watches, entry)
        count++;
    return count < MAX_WATCHES ||
           error_set(err, ERROR_OVER_QUOTA, "a sandbox has at most %d watches", MAX_WATCHES);
}

static bool begin(const struct call *call, bool is_polled, call_handler *handler, struct error *err)
{
    static const struct dir_watch_handlers handlers = {on_open, on_read, on_failed};
    struct lease *lease = call->subject;
    AUTO_FREE char *path = entry_read_path(call, "path", err);
    AUTO_WORKSPACE struct workspace workspace = e2b_workspace(call);
    AUTO_FREE struct directory_watch *watch = alloc_zeroed(sizeof(*watch));
    bool is_recursive = false;
    bool wants_entries = false;
    enum jail_need need;

    if (!path || !json_field_bool(call->body, "recursive", &is_recursive, err) ||
        !json_field_bool(call->body, "includeEntry", &wants_entries, err) ||
        !check_request(call, err))
        return false;
    if (entry_must_wait(e2b_session(call), path, false, &need))
        return user_await_jail(call, need, handler, err);
    *watch = (struct directory_watch){
        .lease = lease,
        .id = uuid_new(),
        .is_polled = is_polled,
        .dir_watch = dir_watch_open(&workspace, path, is_recursive, &handlers, watch, err),
        .request = call->request};
    if (!watch->dir_watch)
        return false;
    if (wants_entries)
        dir_watch_want_entries(watch->dir_watch);
    LIST_INSERT_HEAD(&lease->watches, watch, entry);
    http_request_on_cancel(call->request, watch_release, TAKE(watch));
    return true;
}

static bool watch_directory(const struct call *call, struct error *err)
{
    return begin(call, false, watch_directory, err);
}

static bool create_watcher(const struct call *call, struct error *err)
{
    return begin(call, true, create_watcher, err);
}

static struct directory_watch *find_watcher(const struct call *call, struct error *err)
{
    const struct lease *lease = call->subject;
    struct directory_watch *watch;
    const char *id = "";

    if (!json_field_string(call->body, "watcherId", &id, err))
        return NULL;
    LIST_FOREACH (watch, &lease->watches, entry) {
        if (watch->is_polled && strcmp(watch->id.text, id) == 0)
            return watch;
    }
    error_set(err, ERROR_NOT_FOUND, "there is no watcher %.64s", id);
    return NULL;
}

static void on_poll_cancelled(void *context)
{
    struct directory_watch *watch = context;

    watch->request = NULL;
}

static bool poll_watcher(const struct call *call, struct error *err)
{
    struct directory_watch *watch = find_watcher(call, err);

    if (!watch)
        return false;
    if (watch->request)
        return error_set(err, ERROR_CONFLICT, "another call is reading this watcher");
    watch->request = call->request;
    http_request_on_cancel(call->request, on_poll_cancelled, watch);
    if (watch->unsent) {
        answer_poll(watch);
    } else if (!watch->is_reading) {
        watch->is_reading = true;
        dir_watch_read(watch->dir_watch, false);
    }
    return true;
}

static bool remove_watcher(const struct call *call, struct error *err)
{
    struct directory_watch *watch = find_watcher(call, err);

    if (!watch)
        return false;
    end(watch, "not_found", "the watcher has been removed");
    http_respond_json(call->request, 200, json_object());
    return true;
}

const struct route e2b_watch_streams[] = {
    {"POST", "/filesystem.Filesystem/WatchDir", ROUTE_JSON, watch_directory, NULL},
    {0},
};

const struct route e2b_watcher_routes[] = {
    {"POST", "/filesystem.Filesystem/CreateWatcher", ROUTE_JSON, create_watcher, NULL},
    {"POST", "/filesystem.Filesystem/GetWatcherEvents", ROUTE_JSON, poll_watcher, NULL},
    {"POST", "/filesystem.Filesystem/RemoveWatcher", ROUTE_JSON, remove_watcher, NULL},
    {0},
};
