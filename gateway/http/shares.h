#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

/* Who holds how many of a server's connections. A holder is known by a tag, which stands for a
 * token; the NULL tag holds the connections that have shown none. */

/* Starts as {0}. */
struct shares {
    LIST_HEAD(, holder) holders;
    size_t tagged_count;
};

/* Lives in a connection. Starts as {0}. */
struct share {
    TAILQ_ENTRY(share) entry;
    struct holder *holder;
    bool is_idle; /* between requests, so closing it costs its client the least */
};

/* Moves the share to the holder of `tag`, as its newest. */
void shares_assign(struct shares *shares, struct share *share, const void *tag);
void shares_remove(struct shares *shares, struct share *share);

const void *share_tag(const struct share *share);

/* NULL if the tag has none. */
struct share *shares_oldest(const struct shares *shares, const void *tag);

/* The share to take from the largest holder and give to `tag`: an idle one, or else its newest.
 * NULL unless that would leave the two more even. */
struct share *shares_find_excess(const struct shares *shares, const void *tag);
