#pragma once

#include "gateway/cluster/question.h"
#include "gateway/server/cluster_options.h"

/* The nodes as this one sees them. Each second it reads the engine's list, and asks every address
 * in it for a report. */
struct members;

enum member_state {
    MEMBER_UNASKED,
    MEMBER_ANSWERING,
    MEMBER_DOWN, /* it refuses, which is quick to check again */
    MEMBER_HUNG, /* it lets questions time out */
};

/* Valid until the loop next runs: keep the tag instead. */
struct member {
    TAILQ_ENTRY(member) entry;
    struct members *members;
    struct egress_target address; /* with port 0 for this node, and for one that lost its own */
    struct peer *peer;            /* NULL for the latter */
    char *label;                  /* its name, or until that is known its address */
    bool is_named;
    uint32_t tag;
    enum member_state state;
    char *trouble; /* why it is not answering */
    bool is_listed;
    int64_t seen_ms; /* when it last answered or was listed */
    int64_t lost_ms; /* when it was first found not to answer */
    int64_t placed;  /* how many new sessions and names this node has sent it */
    struct report report;
    struct question *question;
};

/* Both arguments must outlive it. */
struct members *members_new(struct asker *asker, const struct cluster_options *options,
                            struct error *err);

/* No waiter may be left. Waits for a DNS look-up that is under way. */
void members_free(struct members *members);

/* The node with that tag, answering or not; NULL if none is known. */
struct member *members_find(const struct members *members, uint32_t tag);

/* Each node once, this one first, and each listed address that has never answered. Start from
 * NULL. */
struct member *members_next(const struct members *members, const struct member *previous);
size_t members_count(const struct members *members);

/* Whether it stopped answering so lately that it may only be restarting. */
bool member_may_be_restarting(const struct member *member);

/* Whether the list has been read, and its addresses asked, at least once. */
bool members_are_known(const struct members *members);

/* Starts as {0}. */
struct members_waiter {
    TAILQ_ENTRY(members_waiter) entry;
    struct members *members; /* while it waits */
    int64_t round;
    void (*on_fresh)(void *context);
    void *context;
};

/* Calls back, from the loop, once the list has been read again and all but the hung were asked. */
void members_refresh(struct members *members, struct members_waiter *waiter,
                     void (*on_fresh)(void *context), void *context);
void members_stop_waiting(struct members_waiter *waiter);
