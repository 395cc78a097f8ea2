#include "gateway/fronts/e2b/listing.h"

#include <errno.h>
#include <stdlib.h>

#include "gateway/fronts/common/file_download.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"
#include "sessions/session/public.h"

/* The protocol has no pages, so the answer is held whole. */
#define MAX_ANSWER_BYTES (16 * MIB)

enum {
    PAGE = 2000
};

struct item {
    char *path;
    char *json;
    int64_t depth;
    bool is_directory;
};

/* Reads a tree level by level, a page at a time. */
struct walk {
    struct http_request *request;
    struct workspace workspace;
    struct pending *pending;
    struct listing_plan plan; /* but for its workspace and its path */
    struct item *items;       /* the first is the top, and is not shown */
    size_t count;
    size_t at; /* the directory that is being read */
    size_t answer_bytes;
};

static void walk_free(void *context)
{
    struct walk *walk = context;

    pending_cancel(walk->pending);
    for (size_t i = 0; i < walk->count; i++) {
        free(walk->items[i].path);
        free(walk->items[i].json);
    }
    free(walk->items);
    workspace_clear(&walk->workspace);
    free(walk);
}

/* Puts what a directory holds straight after it. */
static int compare_items(const void *a, const void *b)
{
    const unsigned char *left = (const unsigned char *)((const struct item *)a)->path;
    const unsigned char *right = (const unsigned char *)((const struct item *)b)->path;

    while (*left && *left == *right) {
        left++;
        right++;
    }
    return (*left == '/' ? 1 : 2 * *left) - (*right == '/' ? 1 : 2 * *right);
}

static void answer(struct walk *walk)
{
    AUTO_BUFFER struct buffer json = {0};

    qsort(walk->items + 1, walk->count - 1, sizeof(*walk->items), compare_items);
    buffer_add(&json, walk->plan.member ? "{" : "[");
    if (walk->plan.member)
        members_begin(&json, walk->plan.member, "[");
    for (size_t i = 1; i < walk->count; i++) {
        members_separate(&json);
        buffer_add(&json, walk->items[i].json);
    }
    buffer_add(&json, walk->plan.member ? "]}" : "]");
    http_respond(walk->request, 200, HTTP_JSON_TYPE, buffer_bytes(&json));
    walk_free(walk);
}

static bool add_page(struct walk *walk, const struct file_result *page, struct error *err)
{
    walk->items = alloc_resize(walk->items, walk->count + page->count, sizeof(*walk->items));
    for (const struct file_entry *entry = page->entries; entry < page->entries + page->count;
         entry++) {
        AUTO_JSON json_t *model = walk->plan.describe(entry);
        struct item item = {home_spell(entry->path), json_to_text(model),
                            walk->items[walk->at].depth + 1, S_ISDIR(entry->status.st_mode)};

        walk->items[walk->count++] = item;
        walk->answer_bytes += strlen(item.json);
    }
    return walk->answer_bytes <= MAX_ANSWER_BYTES ||
           error_set(err, ERROR_TOO_LARGE, "the listing is over %zu MiB; ask for less of the tree",
                     MAX_ANSWER_BYTES / MIB);
}

static bool find_next_directory(struct walk *walk)
{
    while (++walk->at < walk->count) {
        if (walk->items[walk->at].is_directory && walk->items[walk->at].depth < walk->plan.depth)
            return true;
    }
    return false;
}

static void on_page(const struct outcome *outcome, void *context);

static bool ask(struct walk *walk, const char *after, struct error *err)
{
    struct file_request request = {.action = FILE_LIST,
                                   .path = walk->items[walk->at].path,
                                   .after = after,
                                   .limit = PAGE,
                                   .wants_details = walk->plan.wants_details};

    walk->pending = ops_file_task(&walk->workspace, &request, err);
    if (walk->pending)
        pending_then(walk->pending, on_page, walk);
    return walk->pending != NULL;
}

/* A directory below the top that has gone, or is closed, shows as empty. */
static bool go_on(struct walk *walk, const struct file_result *page, const struct error *failure,
                  struct error *err)
{
    if (failure && (walk->at == 0 || failure->kind == ERROR_FAILED)) {
        *err = *failure;
        err->kind = err->errnum == ENOTDIR ? ERROR_INVALID : err->kind;
        return false;
    }
    if (page && !add_page(walk, page, err))
        return false;
    if (page && page->next)
        return ask(walk, page->next, err);
    if (find_next_directory(walk))
        return ask(walk, NULL, err);
    answer(walk);
    return true;
}

static void on_page(const struct outcome *outcome, void *context)
{
    struct walk *walk = context;
    struct error err;

    walk->pending = NULL;
    if (!go_on(walk, outcome->files, outcome->failure, &err)) {
        file_answer_failure(walk->request, &err);
        walk_free(walk);
    }
}

bool listing_answer(struct http_request *request, const struct listing_plan *plan,
                    struct error *err)
{
    struct walk *walk = alloc_zeroed(sizeof(*walk));

    *walk = (struct walk){.request = request,
                          .workspace = workspace_copy(plan->workspace),
                          .plan = *plan,
                          .items = alloc_zeroed(sizeof(*walk->items)),
                          .count = 1};
    walk->items->path = alloc_string(plan->path);
    if (!ask(walk, NULL, err)) {
        walk_free(walk);
        return false;
    }
    http_request_on_cancel(request, walk_free, walk);
    return true;
}
