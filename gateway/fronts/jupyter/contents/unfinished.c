#include "gateway/fronts/jupyter/contents/unfinished.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"

enum {
    MAX_PER_OWNER = 64,
    SILENCE_MS = 10 * 60 * 1000,
};

struct waiting_upload {
    LIST_ENTRY(waiting_upload) entry;
    char *owner;
    char *place; /* WORKSPACE/PATH */
    struct unfinished upload;
    struct timer *expiry;
};

static struct unfinished remove_waiting(struct waiting_upload *waiting)
{
    struct unfinished upload = waiting->upload;

    LIST_REMOVE(waiting, entry);
    timer_free(waiting->expiry);
    free(waiting->owner);
    free(waiting->place);
    free(waiting);
    return upload;
}

static void drop(void *waiting)
{
    draft_discard(remove_waiting(waiting).draft);
}

struct unfinished unfinished_take(struct unfinished_list *list, const char *owner,
                                  const char *workspace, const char *path)
{
    AUTO_FREE char *place = alloc_format("%s/%s", workspace, path);
    struct waiting_upload *each;

    LIST_FOREACH (each, &list->uploads, entry) {
        if (strcmp(each->owner, owner) == 0 && strcmp(each->place, place) == 0)
            return remove_waiting(each);
    }
    return (struct unfinished){0};
}

static void make_room(struct unfinished_list *list, const char *owner)
{
    struct waiting_upload *each;
    size_t count = 0;

    LIST_FOREACH (each, &list->uploads, entry) {
        if (strcmp(each->owner, owner) == 0 && ++count == MAX_PER_OWNER) {
            drop(each);
            return;
        }
    }
}

void unfinished_keep(struct unfinished_list *list, const char *owner, const char *workspace,
                     const char *path, struct unfinished *upload)
{
    if (!upload->draft)
        return;
    draft_discard(unfinished_take(list, owner, workspace, path).draft);
    make_room(list, owner);

    struct waiting_upload *waiting = alloc_zeroed(sizeof(*waiting));
    *waiting = (struct waiting_upload){.owner = alloc_string(owner),
                                       .place = alloc_format("%s/%s", workspace, path),
                                       .upload = *upload,
                                       .expiry = timer_new(list->loop, drop, waiting)};
    upload->draft = NULL;
    timer_start(waiting->expiry, SILENCE_MS);
    LIST_INSERT_HEAD(&list->uploads, waiting, entry);
}

void unfinished_clear(struct unfinished_list *list)
{
    for (struct waiting_upload *each = LIST_FIRST(&list->uploads), *next; each; each = next) {
        next = LIST_NEXT(each, entry);
        drop(each);
    }
}
