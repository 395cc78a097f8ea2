#include "gateway/http/shares.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"

struct holder {
    LIST_ENTRY(holder) entry;
    const void *tag;
    TAILQ_HEAD(share_list, share) shares; /* oldest first, and never empty */
    size_t count;
};

static struct holder *find(const struct shares *shares, const void *tag)
{
    struct holder *holder = LIST_FIRST(&shares->holders);

    while (holder && holder->tag != tag)
        holder = LIST_NEXT(holder, entry);
    return holder;
}

void shares_remove(struct shares *shares, struct share *share)
{
    struct holder *holder = TAKE(share->holder);

    if (!holder)
        return;
    TAILQ_REMOVE(&holder->shares, share, entry);
    shares->tagged_count -= holder->tag != NULL;
    if (--holder->count == 0) {
        LIST_REMOVE(holder, entry);
        free(holder);
    }
}

void shares_assign(struct shares *shares, struct share *share, const void *tag)
{
    struct holder *holder = share->holder && share_tag(share) == tag ? share->holder : NULL;

    if (holder) {
        TAILQ_REMOVE(&holder->shares, share, entry);
        TAILQ_INSERT_TAIL(&holder->shares, share, entry);
        return;
    }
    shares_remove(shares, share);
    holder = find(shares, tag);
    if (!holder) {
        holder = alloc_zeroed(sizeof(*holder));
        holder->tag = tag;
        TAILQ_INIT(&holder->shares);
        LIST_INSERT_HEAD(&shares->holders, holder, entry);
    }
    TAILQ_INSERT_TAIL(&holder->shares, share, entry);
    holder->count++;
    share->holder = holder;
    shares->tagged_count += tag != NULL;
}

const void *share_tag(const struct share *share)
{
    return share->holder ? share->holder->tag : NULL;
}

struct share *shares_oldest(const struct shares *shares, const void *tag)
{
    const struct holder *holder = find(shares, tag);

    return holder ? TAILQ_FIRST(&holder->shares) : NULL;
}

struct share *shares_find_excess(const struct shares *shares, const void *tag)
{
    const struct holder *own = find(shares, tag);
    size_t most = (own ? own->count : 0) + 1;
    struct holder *largest = NULL;
    struct holder *holder;
    struct share *share;

    LIST_FOREACH (holder, &shares->holders, entry) {
        if (holder->tag && holder->count > most) {
            largest = holder;
            most = holder->count;
        }
    }
    if (!largest)
        return NULL;
    TAILQ_FOREACH (share, &largest->shares, entry) {
        if (share->is_idle)
            return share;
    }
    return TAILQ_LAST(&largest->shares, share_list);
}
