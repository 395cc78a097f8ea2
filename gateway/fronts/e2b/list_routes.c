#include <inttypes.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/sandbox_model.h"
#include "gateway/http/response.h"
#include "gateway/http/target.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"

/* Starts as {0}. */
struct search {
    struct string_list states;   /* empty for all */
    struct string_list metadata; /* a key, its value, the next key... */
    const char *template;
    int64_t started_after_us;
    bool is_ascending;
    int64_t limit;
    int64_t past_key; /* 0 for the first page */
};

static void search_clear(struct search *search)
{
    string_list_clear(&search->states);
    string_list_clear(&search->metadata);
}

/* Adds the names and values of a query string. */
static bool decode_pairs(const char *query, struct string_list *pairs, struct error *err)
{
    CLEANUP(http_target_clear) struct http_target target = {0};
    AUTO_FREE char *url = alloc_format("/?%s", query);

    if (!http_target_parse(&target, bytes_of(url), err))
        return error_wrap(err, "\"metadata\"");
    string_list_extend(pairs, &target.parameters);
    return true;
}

/* It is a query string, whose names and values had been escaped once already. */
static bool read_metadata(const char *text, struct string_list *metadata, struct error *err)
{
    AUTO_STRINGS struct string_list escaped = {0};

    if (!decode_pairs(text ?: "", &escaped, err))
        return false;
    for (size_t i = 0; i < escaped.count; i += 2) {
        AUTO_FREE char *pair = alloc_format("%s=%s", escaped.items[i], escaped.items[i + 1]);

        if (!decode_pairs(pair, metadata, err))
            return false;
    }
    return true;
}

static bool read_time(const char *text, int64_t *time_us, struct error *err)
{
    return !text || clock_parse(text, time_us) ||
           error_set(err, ERROR_INVALID, "\"startedAfter\" must be like 2026-01-02T03:04:05Z");
}

static bool read_search(const struct http_request *request, struct search *search,
                        struct error *err)
{
    const char *order = http_request_query(request, "order") ?: "desc";

    search->limit = DEFAULT_PAGE;
    search->template = http_request_query(request, "template");
    search->is_ascending = strcmp(order, "asc") == 0;
    if (!search->is_ascending && strcmp(order, "desc") != 0)
        return error_set(err, ERROR_INVALID, "\"order\" must be asc or desc");
    string_list_split(&search->states, http_request_query(request, "state"), ',');
    for (size_t i = 0; i < search->states.count; i++) {
        const char *state = search->states.items[i];

        if (strcmp(state, "running") != 0 && strcmp(state, "paused") != 0)
            return error_set(err, ERROR_INVALID, "each \"state\" must be running or paused");
    }
    return read_metadata(http_request_query(request, "metadata"), &search->metadata, err) &&
           read_time(http_request_query(request, "startedAfter"), &search->started_after_us, err) &&
           argument_read_integer("limit", http_request_query(request, "limit"), 1, MAX_PAGE,
                                 &search->limit, err) &&
           argument_read_integer("nextToken", http_request_query(request, "nextToken"), 1,
                                 INT64_MAX, &search->past_key, err);
}

static bool lease_matches(const struct lease *lease, const struct search *search)
{
    bool is_past = search->is_ascending ? lease->key > search->past_key
                                        : search->past_key == 0 || lease->key < search->past_key;

    return is_past && (!search->template || strcmp(search->template, lease->terms.template) == 0) &&
           (search->states.count == 0 ||
            string_list_has(&search->states, lease_is_paused(lease) ? "paused" : "running"));
}

static bool record_matches(const struct record *record, const struct search *search)
{
    const json_t *metadata = json_object_get(record->settings, "metadata");

    for (size_t i = 0; i < search->metadata.count; i += 2) {
        const char *value = json_string_value(json_object_get(metadata, search->metadata.items[i]));

        if (!value || strcmp(value, search->metadata.items[i + 1]) != 0)
            return false;
    }
    return record->created_us >= search->started_after_us;
}

static bool list_sandboxes(const struct call *call, struct error *err)
{
    struct e2b *e2b = call->front;
    CLEANUP(search_clear) struct search search = {0};
    int64_t last_key = 0;

    if (!read_search(call->request, &search, err))
        return false;

    json_t *page = json_array();
    for (struct lease *lease = search.is_ascending ? TAILQ_FIRST(&e2b->leases)
                                                   : TAILQ_LAST(&e2b->leases, leases);
         lease; lease = search.is_ascending ? TAILQ_NEXT(lease, entry)
                                            : TAILQ_PREV(lease, leases, entry)) {
        AUTO_FOUND struct found found = {0};

        if (!owner_may_see(call->caller, lease->owner->name) || !lease_matches(lease, &search) ||
            !lease_look_up(lease, &found, err) || !record_matches(found.record, &search))
            continue;
        if ((int64_t)json_array_size(page) == search.limit) {
            AUTO_FREE char *token = alloc_format("%" PRId64, last_key);

            http_response_header(call->request, "X-Next-Token", token);
            break;
        }
        json_array_append_new(page, sandbox_info(lease, found.record, call->request));
        last_key = lease->key;
    }
    http_respond_json(call->request, 200, page);
    return true;
}

static const struct listing_form list_form = {
    .cursor = "nextToken",
    .default_page = DEFAULT_PAGE,
    .max_page = MAX_PAGE,
    .next_header = "X-Next-Token",
};
static const struct placement as_list = {.listing = &list_form};

const struct route e2b_list_routes[] = {
    {"GET", "/v2/sandboxes", 0, list_sandboxes, &as_list},
    {0},
};
