#pragma once

#include "sessions/store/public.h"

/* Says which stopped sessions have been kept for long enough. */
struct retention;

/* The last two hold for each token by itself, so that none can push out another's sessions. */
struct retention_limits {
    double age_s;
    int64_t sessions;
    int64_t total_mb; /* of their records, saved variables and own workspaces; 0 for no limit */
};

/* Reads "retention_s", "max_stopped_sessions" and "max_stopped_mb" from the config. */
bool retention_limits_read(struct retention_limits *limits, const json_t *config,
                           struct error *err);

/* `on_news` runs when it has measured a workspace, and so may have another answer. */
struct retention *retention_new(struct event_base *loop, const struct state_dir *state,
                                struct store *store, const struct retention_limits *limits,
                                void (*on_news)(void *context), void *context, struct error *err);
void retention_free(struct retention *retention);

/* Sets `*why` to NULL if every session may stay. Otherwise it fills in the key and the id of one
 * that must go: the first to have stopped, of all or of a token that is over a limit. */
bool retention_choose(struct retention *retention, struct record *record, const char **why,
                      struct error *err);
