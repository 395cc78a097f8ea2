#include "gateway/cluster/listing.h"

#include <stdlib.h>

#include "gateway/cluster/outbound.h"
#include "gateway/cluster/placement.h"
#include "gateway/cluster/relay.h"
#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"

#define MAX_LISTING_BYTES \
    (96 * MIB) /* a page of sessions, each with all the metadata it may have */

enum {
    MAX_SILENT_BYTES = 4096,
};

struct listing {
    struct forward forward;
    const struct listing_form *form;
    struct fetch *fetch;
    int64_t tag; /* of the node being asked */
    char *after; /* its own cursor; NULL for its first page */
    int64_t room;
    struct buffer items;
    json_t *status;
    json_t *seen; /* for each item's id or name, the tag of the node that gave it */
    struct string_list silent;
};

static void listing_free(void *context)
{
    struct listing *listing = context;

    fetch_cancel(listing->fetch);
    free(listing->after);
    buffer_clear(&listing->items);
    json_decref(listing->status);
    json_decref(listing->seen);
    string_list_clear(&listing->silent);
    free(listing);
}

static void name_the_silent(const struct listing *listing)
{
    AUTO_BUFFER struct buffer names = {0};

    for (size_t i = 0; i < listing->silent.count && names.len < MAX_SILENT_BYTES; i++)
        buffer_format(&names, "%s%s", i > 0 ? ", " : "", listing->silent.items[i]);
    if (names.len > 0)
        http_response_header(listing->forward.request, LISTING_SILENT_HEADER, names.data);
}

static void write_page(const struct listing *listing, const char *next, struct buffer *out)
{
    AUTO_JSON json_t *silent = alloc_check(string_list_to_json(&listing->silent));
    AUTO_FREE char *names = json_to_text(silent);

    buffer_add(out, "{");
    members_begin(out, listing->form->items, "[");
    buffer_append(out, buffer_bytes(&listing->items));
    buffer_add(out, "]");
    MEMBERS_CLOSE(out, MEMBER_TEXT("next", next), MEMBER_RAW("silent_nodes", bytes_of(names)));
}

static void finish(struct listing *listing, const char *next)
{
    struct http_request *request = listing->forward.request;
    AUTO_BUFFER struct buffer body = {0};

    name_the_silent(listing);
    if (listing->form->items)
        write_page(listing, next, &body);
    else
        buffer_format(&body, "[%s]", buffer_bytes(&listing->items).data);
    if (next && listing->form->next_header)
        http_response_header(request, listing->form->next_header, next);

    if (listing->form->is_status)
        http_respond_json(request, 200, TAKE(listing->status));
    else
        http_respond(request, 200, HTTP_JSON_TYPE, buffer_bytes(&body));
    listing_free(listing);
}

static void finish_at_cursor(struct listing *listing)
{
    AUTO_FREE char *next = alloc_format("%08x-%s", (uint32_t)listing->tag, listing->after ?: "");

    finish(listing, next);
}

static void add_parameter(struct string_list *parameters, const char *name, const char *value)
{
    string_list_add(parameters, name);
    string_list_add(parameters, value);
}

static void choose_parameters(const struct listing *listing, struct string_list *chosen)
{
    const struct string_list *given =
        &http_request_head(listing->forward.request)->target.parameters;
    const char *cursor = listing->form->cursor;
    AUTO_FREE char *limit = alloc_format("%lld", (long long)listing->room);

    for (size_t i = 0; i < given->count; i += 2) {
        if (!cursor ||
            (strcmp(given->items[i], "limit") != 0 && strcmp(given->items[i], cursor) != 0))
            add_parameter(chosen, given->items[i], given->items[i + 1]);
    }
    if (cursor)
        add_parameter(chosen, "limit", limit);
    if (cursor && listing->after)
        add_parameter(chosen, cursor, listing->after);
}

static void on_page(void *context, const struct fetch_result *result);

/* Asks the node of `tag`, or else the next that answers. */
static void advance(struct listing *listing)
{
    struct cluster *cluster = listing->forward.cluster;
    const struct member *next = NULL;
    AUTO_STRINGS struct string_list parameters = {0};
    AUTO_BUFFER struct buffer text = {0};

    for (const struct member *member = NULL; (member = members_next(cluster->members, member));) {
        if (member->state == MEMBER_ANSWERING && member->tag >= listing->tag &&
            (!next || member->tag < next->tag))
            next = member;
    }
    if (!next) {
        finish(listing, NULL);
        return;
    }
    if (next->tag != listing->tag)
        alloc_replace(&listing->after, NULL);
    listing->tag = next->tag;
    if (listing->room <= 0) {
        finish_at_cursor(listing);
        return;
    }
    choose_parameters(listing, &parameters);
    outbound_write(
        &(struct outbound){listing->forward.request, next->tag, &parameters, &BYTES(""), NULL},
        &text);
    listing->fetch = fetch_start(
        &(struct fetch_plan){&cluster->asker.peering, next->peer, "GET", buffer_bytes(&text),
                             MAX_LISTING_BYTES - listing->items.len, on_page, listing});
}

/* Counts add up, and the times, which sort as text, give the first start and the last activity. */
static bool add_status(struct listing *listing, struct bytes body)
{
    AUTO_JSON json_t *more = json_parse_object(body, &(struct error){0});
    const char *key;
    json_t *value;

    listing->status = listing->status ?: json_object();
    json_object_foreach (more, key, value) {
        json_t *held = json_object_get(listing->status, key);
        int order = strcmp(json_string_value(value) ?: "", json_string_value(held) ?: "");
        json_int_t sum;

        if (json_is_integer(held) &&
            !__builtin_add_overflow(json_integer_value(held), json_integer_value(value), &sum))
            json_integer_set(held, sum);
        else if (!held || (strcmp(key, "started") == 0 ? order < 0 : order > 0))
            json_object_set(listing->status, key, value);
    }
    return more != NULL;
}

/* For a moment, both nodes list what has moved. */
static bool is_repeated(struct listing *listing, struct bytes item)
{
    AUTO_FREE char *key = placement_text(item, "id")
                              ?: placement_text(item, "sandboxID") ?: placement_text(item, "name");

    if (!key)
        return false;
    listing->seen = listing->seen ?: json_object();

    const json_t *tag = json_object_get(listing->seen, key);
    if (!tag)
        json_object_set_new_nocheck(listing->seen, key, json_integer(listing->tag));
    return tag && json_integer_value(tag) != listing->tag;
}

static bool add_items(struct listing *listing, const struct fetch_result *result)
{
    const struct listing_form *form = listing->form;
    AUTO_BUFFER struct buffer page = {0};
    AUTO_BUFFER struct buffer next = {0};

    if (form->items)
        buffer_append(&page, result->body);
    else
        MEMBERS_WRITE(&page, MEMBER_RAW("items", result->body));
    if (result->body.len == 0 || !json_check_object(buffer_bytes(&page)))
        return false;

    struct json_raw_cursor each = {
        .container = json_raw_member(buffer_bytes(&page), form->items ?: "items")};
    if (!json_raw_is_array(each.container))
        return false;
    while (json_raw_next(&each)) {
        if (is_repeated(listing, each.value))
            continue;
        listing->room--;
        buffer_add(&listing->items, listing->items.len > 0 ? "," : "");
        buffer_append(&listing->items, each.value);
    }
    if (form->next_header)
        buffer_add(&next, http_head_header(&result->reply->head, form->next_header) ?: "");
    else
        json_raw_decode(json_raw_member(buffer_bytes(&page), "next"), &next);
    listing->after = next.len > 0 ? buffer_take(&next) : NULL;
    return true;
}

static void on_page(void *context, const struct fetch_result *result)
{
    struct listing *listing = context;
    int status = result->failure ? 0 : result->reply->status;

    listing->fetch = NULL;
    alloc_replace(&listing->after, NULL);
    if (status == 400) {
        relay_answer(listing->forward.request, result->reply, result->body);
        listing_free(listing);
        return;
    }
    if (status != 200 || !(listing->form->is_status ? add_status(listing, result->body)
                                                    : add_items(listing, result))) {
        const struct member *member =
            members_find(listing->forward.cluster->members, (uint32_t)listing->tag);

        string_list_add(&listing->silent, member ? member->label : "unknown");
    }
    if (listing->after) {
        finish_at_cursor(listing);
        return;
    }
    listing->tag++;
    advance(listing);
}

static bool read_page(struct listing *listing, struct error *err)
{
    const struct http_request *request = listing->forward.request;
    const char *cursor = http_request_query(request, listing->form->cursor) ?: "";
    const char *limit = http_request_query(request, "limit");
    uint32_t tag = 0;

    listing->room = listing->form->default_page;
    if (!argument_read_integer("limit", limit, 1, listing->form->max_page, &listing->room, err))
        return false;
    if (!cursor[0] || strcmp(cursor, "0") == 0)
        return true;
    if (!tag_parse(cursor, &tag) || !cursor[TAG_DIGITS])
        return error_set(err, ERROR_INVALID, "\"%s\" must come from an earlier page",
                         listing->form->cursor);
    listing->tag = tag;
    listing->after = cursor[TAG_DIGITS + 1] ? alloc_string(cursor + TAG_DIGITS + 1) : NULL;
    return true;
}

void listing_start(const struct forward *forward, const struct listing_form *form)
{
    const struct members *members = forward->cluster->members;
    struct error err;

    /* There is no list to merge. */
    if (strcmp(http_request_method(forward->request), "HEAD") == 0) {
        place_here(forward);
        return;
    }

    struct listing *listing = alloc_zeroed(sizeof(*listing));
    *listing = (struct listing){.forward = *forward, .form = form, .room = INT64_MAX};
    if (form->cursor && !read_page(listing, &err)) {
        http_respond_error(forward->request, &err);
        listing_free(listing);
        return;
    }
    for (const struct member *member = NULL; (member = members_next(members, member));) {
        if (member->state != MEMBER_ANSWERING)
            string_list_add(&listing->silent, member->label);
    }
    http_request_on_cancel(forward->request, listing_free, listing);
    advance(listing);
}
