#include "gateway/client/listing.h"

#include "gateway/client/console.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/uuid.h"

enum {
    PAGE_SESSIONS = 1000,
    MAX_PAGES = 1000
};

const char *listing_text(const json_t *model, const char *key)
{
    const char *text = json_string_value(json_object_get(model, key));

    return text ? text : "";
}

char *listing_path(const char *id)
{
    AUTO_FREE char *segment = address_escape(id);

    return alloc_format("/v1/sessions/%s", segment);
}

/* In a cluster, a listing goes on without the nodes that are away. */
static void warn_of_silent_nodes(const json_t *page, struct string_list *named)
{
    const json_t *nodes = json_object_get(page, "silent_nodes");

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const char *node = json_string_value(json_array_get(nodes, i));

        if (!node || string_list_has(named, node))
            continue;
        string_list_add(named, node);
        console_say("the node %s did not answer, so its sessions are left out", node);
    }
}

json_t *listing_fetch(struct api *api, const char *state, struct error *err)
{
    AUTO_JSON json_t *models = json_array();
    AUTO_FREE char *after = alloc_string("0");
    AUTO_STRINGS struct string_list silent = {0};

    for (int pages = 0; pages < MAX_PAGES; pages++) {
        AUTO_FREE char *cursor = address_escape(after);
        AUTO_FREE char *path =
            alloc_format("/v1/sessions?state=%s&limit=%d&after=%s", state, PAGE_SESSIONS, cursor);
        AUTO_JSON json_t *page = api_json(api, "GET", path, NULL, err);

        if (!page)
            return NULL;
        if (json_array_extend(models, json_object_get(page, "sessions")) < 0) {
            error_set(err, ERROR_FAILED, "the server's answer is not a list of sessions");
            return NULL;
        }
        warn_of_silent_nodes(page, &silent);
        alloc_replace(&after, listing_text(page, "next"));
        if (!after[0])
            return TAKE(models);
    }
    error_set(err, ERROR_TOO_LARGE, "there are over %d sessions", PAGE_SESSIONS * MAX_PAGES);
    return NULL;
}

char *listing_resolve(struct api *api, const char *prefix, struct error *err)
{
    if (uuid_is_valid(prefix))
        return alloc_string(prefix);

    AUTO_JSON json_t *models = listing_fetch(api, "all", err);
    const char *found = NULL;

    for (size_t i = 0; prefix[0] && i < json_array_size(models); i++) {
        const char *id = listing_text(json_array_get(models, i), "id");

        if (!bytes_starts_with(bytes_of(id), prefix))
            continue;
        if (found) {
            error_set(err, ERROR_INVALID, "several sessions' ids start with \"%s\"", prefix);
            return NULL;
        }
        found = id;
    }
    if (models && !found)
        error_set(err, ERROR_NOT_FOUND, "there is no session \"%s\"", prefix);
    return alloc_string(found);
}
