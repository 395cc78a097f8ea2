#pragma once

#include <jansson.h>

#include "protocol/base/uuid.h"
#include "sessions/store/state_dir.h"
#include "sessions/store/store.h"

/* What the store knows of a session, running or stopped. Starts as {0}, and owns its members. */
struct record {
    int64_t key; /* what the store's other tables call it */
    struct uuid id;
    char *owner;
    char *workspace;  /* its name, or NULL for one of the session's own */
    json_t *settings; /* kernel, profile, limits, env, network and metadata, as in the API */
    int64_t created_us;
    int64_t last_activity_us;
    char *stop_reason; /* NULL while it runs */
};

void record_clear(struct record *record);
#define AUTO_RECORD CLEANUP(record_clear)

/* Makes a retry safe: a request that bears a key again gets what the first one made. */
struct idempotency {
    const char *key;      /* NULL for none */
    uint64_t fingerprint; /* of the request, to catch a key that is reused for another */
};

/* An ERROR_CONFLICT unless `stored` is the fingerprint of `idempotency`. */
bool idempotency_check(const struct idempotency *idempotency, int64_t stored, struct error *err);

/* Stores a record that has all but its key and times. `live`, which may be NULL, is what the next
 * gateway finds until session_note replaces it. */
bool record_insert(struct store *store, struct record *record,
                   const struct idempotency *idempotency, const char *live, struct error *err);

/* Each fills a zeroed record, or fails with ERROR_NOT_FOUND. */
bool record_load(struct store *store, const char *id, struct record *record, struct error *err);
bool record_load_repeated(struct store *store, const char *owner,
                          const struct idempotency *idempotency, struct record *record,
                          struct error *err);

struct record_filter {
    const char *owner;   /* NULL for anyone */
    const char *setting; /* a key that its settings must have, or NULL */
    bool only_running;
    bool only_stopped;
};

/* The oldest record after `key` that passes the filter. */
bool record_load_next(struct store *store, int64_t key, const struct record_filter *filter,
                      struct record *record, struct error *err);

/* The others pass over snapshots. This finds the oldest after `key`; `name` is NULL for any. */
bool record_load_snapshot(struct store *store, const char *owner, const char *name, int64_t key,
                          struct record *record, struct error *err);

/* Writes back the settings, the last activity and the stop reason. */
bool record_save(struct store *store, const struct record *record, struct error *err);

/* Only the settings, so that the retention of one that has stopped does not begin again. */
bool record_save_settings(struct store *store, const struct record *record, struct error *err);

/* A string among the settings, or NULL. */
const char *record_setting(const struct record *record, const char *key);

/* Stores what a front has to remember of a session, among its settings. Takes over `value`. */
bool record_keep_setting(struct store *store, const struct record *record, const char *key,
                         json_t *value, struct error *err);

/* The host directory that is the session's home. The caller frees it. */
char *record_workspace_path(const struct record *record, const struct state_dir *state);
