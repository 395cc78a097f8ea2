/* Brief answers for a client that watches sessions, and so asks again and again. None of them
 * counts as activity, or wakes a session. */

#include <inttypes.h>
#include <stdlib.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/fronts/v1/session_model.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"
#include "sessions/executions/public.h"

struct page {
    const struct v1 *v1;
    struct buffer *json;
    int64_t room;
    int64_t last_key;
    bool has_more;
};

static bool add_summary(const struct summary *summary, void *context)
{
    struct page *page = context;

    page->has_more = page->room-- == 0;
    if (page->has_more)
        return false;

    const struct session *session = ops_running(page->v1->manager, summary->id);
    AUTO_JSON json_t *figures = session ? session_usage(session) : NULL;
    AUTO_FREE char *usage = figures ? json_to_text(figures) : NULL;
    const char *last_disk_mb = session ? NULL : summary->last_disk_mb;
    int64_t active_us =
        session ? session_record(session)->last_activity_us : summary->last_activity_us;

    page->last_key = summary->key;
    members_separate(page->json);
    MEMBERS_WRITE(
        page->json, MEMBER_TEXT("id", summary->id), MEMBER_TEXT("name", summary->name),
        MEMBER_TEXT("state", session ? v1_session_state(session) : "stopped"),
        MEMBER_TEXT("owner", summary->owner), MEMBER_TEXT("kernel", summary->kernel),
        MEMBER_TEXT("profile", summary->profile), MEMBER_TEXT("workspace", summary->workspace),
        MEMBER_TEXT("forked_from", summary->forked_from), MEMBER_RAW("limits", summary->limits),
        MEMBER_RAW("usage", bytes_of(usage ?: "null")),
        MEMBER_RAW("last_disk_mb", bytes_of(last_disk_mb ?: "null")),
        MEMBER_TEXT("created_at", clock_format(summary->created_us).text),
        MEMBER_TEXT("last_activity_at", clock_format(active_us).text));
    return true;
}

static bool list_summaries(const struct call *call, struct error *err)
{
    AUTO_BUFFER struct buffer json = {0};
    struct page page = {.v1 = call->front, .json = &json, .room = DEFAULT_PAGE};
    struct record_filter filter;
    int64_t after = 0;

    buffer_add(&json, "{");
    members_begin(&json, "sessions", "[");
    if (!v1_read_session_filter(call, &filter, err) ||
        !v1_query_integer(call, "limit", 1, MAX_PAGE, &page.room, err) ||
        !v1_query_integer(call, "after", 0, INT64_MAX, &after, err) ||
        !summaries_read(page.v1->store, &filter, after, add_summary, &page, err))
        return false;

    AUTO_FREE char *next = page.has_more ? alloc_format("%" PRId64, page.last_key) : NULL;
    buffer_add(&json, "]");
    MEMBERS_CLOSE(&json, MEMBER_TEXT("next", next));
    http_respond(call->request, 200, HTTP_JSON_TYPE, buffer_bytes(&json));
    return true;
}

static bool get_stopped_totals(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    struct stopped_totals totals = {0};

    if (!summaries_total_stopped(v1->store, call->caller->is_admin ? NULL : call->caller->name,
                                 &totals, err))
        return false;
    http_respond_json(
        call->request, 200,
        json_pack("{sI sI}", "count", (json_int_t)totals.count, "stamp", (json_int_t)totals.stamp));
    return true;
}

static void add_entry(const struct timeline_entry *entry, void *json)
{
    members_separate(json);
    MEMBERS_WRITE(json, MEMBER_TEXT("id", entry->id), MEMBER_TEXT("status", entry->status),
                  MEMBER_INT("last_event", entry->last_output),
                  MEMBER_BOOL("named_displays", entry->names_displays));
}

static bool get_timeline(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};
    AUTO_BUFFER struct buffer json = {0};
    int64_t limit = DEFAULT_PAGE;

    buffer_add(&json, "{");
    members_begin(&json, "executions", "[");
    if (!v1_find(call, &found, err) || !v1_query_integer(call, "limit", 1, MAX_PAGE, &limit, err) ||
        !history_read_timeline(v1->store, found.record->key, limit, add_entry, &json, err))
        return false;
    buffer_add(&json, "]}");
    http_respond(call->request, 200, HTTP_JSON_TYPE, buffer_bytes(&json));
    return true;
}

static const struct listing_form list_form = {
    .items = "sessions",
    .cursor = "after",
    .default_page = DEFAULT_PAGE,
    .max_page = MAX_PAGE,
};
static const struct listing_form totals_form = {.is_status = true};
static const struct placement as_list = {.listing = &list_form};
static const struct placement as_totals = {.listing = &totals_form};

const struct route v1_overview_routes[] = {
    {"GET", "/v1/overview", 0, list_summaries, &as_list},
    {"GET", "/v1/overview/stopped", 0, get_stopped_totals, &as_totals},
    {"GET", "/v1/sessions/{id}/timeline", 0, get_timeline, &by_id},
    {0},
};
