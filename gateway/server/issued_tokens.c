#include "gateway/server/issued_tokens.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"

/* An entry is {"changed"}, and while its token is in force "digest", "rights" and "by" too. */

enum {
    MAX_IN_FORCE = 1000,
    MAX_ENTRIES = 5000, /* past it, the oldest of the revoked are forgotten */
    MAX_RIGHTS_BYTES = 2048,
    SECRET_BYTES = 24,
};

struct issued_tokens {
    struct store *store;
    struct keyring *ring;
    json_t *entries; /* by name */
    size_t in_force;
    unsigned char summary[16]; /* the exclusive or of their digests */
    struct sign_outs *sign_outs;

    struct http_server *server;
    struct string_list losers; /* whose connections are yet to be cut */
    struct timer *cutting;
};

static int64_t changed_us(const json_t *entry)
{
    return json_integer_value(json_object_get(entry, "changed"));
}

/* NULL unless it is in force. */
static const char *digest_of(const json_t *entry)
{
    return json_string_value(json_object_get(entry, "digest"));
}

static bool read_digest(const json_t *entry, struct key_digest *digest)
{
    const char *text = digest_of(entry) ?: "";

    return strlen(text) == 2 * sizeof(digest->bytes) &&
           sodium_hex2bin(digest->bytes, sizeof(digest->bytes), text, strlen(text), NULL, NULL,
                          NULL) == 0;
}

/* Adds the entry to the totals, or with -1 takes it out. */
static void tally(struct issued_tokens *tokens, const json_t *entry, int sign)
{
    struct key_digest digest;

    if (!read_digest(entry, &digest))
        return;
    tokens->in_force += (size_t)sign;
    for (size_t i = 0; i < sizeof(tokens->summary); i++)
        tokens->summary[i] ^= digest.bytes[i];
}

static void cut_off(void *context)
{
    struct issued_tokens *tokens = context;

    for (size_t i = 0; tokens->server && i < tokens->losers.count; i++)
        http_server_close_tagged(tokens->server,
                                 keyring_find_by_name(tokens->ring, tokens->losers.items[i]));
    string_list_clear(&tokens->losers);
}

static void withdraw(struct issued_tokens *tokens, const char *name)
{
    if (keyring_withdraw(tokens->ring, name)) {
        string_list_add(&tokens->losers, name);
        timer_start(tokens->cutting, 0);
    }
}

/* One that cannot be read opens nothing. */
static void take_up(struct issued_tokens *tokens, const char *name, json_t *entry)
{
    struct key_digest digest;
    struct error err;

    tally(tokens, json_object_get(tokens->entries, name), -1);
    tally(tokens, entry, 1);
    json_object_set(tokens->entries, name, entry);
    withdraw(tokens, name);
    if (!read_digest(entry, &digest))
        return;

    struct owner *owner = keyring_read_owner(name, json_object_get(entry, "rights"), NULL, &err);
    if (owner)
        keyring_issue(tokens->ring, owner, digest);
    else
        log_warning(NULL, "the token \"%s\" cannot be used: %s", name, err.message);
    owner_release(owner);
}

static void forget_oldest_revoked(struct issued_tokens *tokens)
{
    const char *oldest = NULL;
    int64_t oldest_us = INT64_MAX;
    const char *name;
    json_t *entry;

    json_object_foreach (tokens->entries, name, entry) {
        if (!digest_of(entry) && changed_us(entry) < oldest_us) {
            oldest = name;
            oldest_us = changed_us(entry);
        }
    }
    if (oldest &&
        store_write(tokens->store, SQL("DELETE FROM tokens WHERE name = ?", SQL_TEXT(oldest)),
                    &(struct error){0}))
        json_object_del(tokens->entries, oldest);
}

static bool store_entry(struct issued_tokens *tokens, const char *name, const json_t *entry,
                        struct error *err)
{
    AUTO_FREE char *text = json_to_text(entry);

    return store_write(tokens->store,
                       SQL("INSERT OR REPLACE INTO tokens (name, json) VALUES (?, ?)",
                           SQL_TEXT(name), SQL_BYTES(bytes_of(text))),
                       err);
}

/* The token that it replaces is refused from now on, even if the store is full. */
static bool put(struct issued_tokens *tokens, const char *name, json_t *entry, struct error *err)
{
    bool is_stored = store_entry(tokens, name, entry, err);

    if (is_stored)
        take_up(tokens, name, entry);
    else
        withdraw(tokens, name);
    if (json_object_size(tokens->entries) > MAX_ENTRIES)
        forget_oldest_revoked(tokens);
    return is_stored;
}

/* Later than the entry that it replaces, whatever the nodes' clocks say. */
static json_t *new_entry(const struct issued_tokens *tokens, const char *name)
{
    int64_t after_us = changed_us(json_object_get(tokens->entries, name)) + 1;
    int64_t now_us = clock_wall_us();

    return json_pack("{sI}", "changed", (json_int_t)MAX(after_us, now_us));
}

static bool check_room(const struct issued_tokens *tokens, const char *name, const json_t *rights,
                       struct error *err)
{
    if (keyring_digest(tokens->ring, name).len > 0)
        return error_set(err, ERROR_CONFLICT, "there is a token named \"%s\" already", name);
    if (json_dumpb(rights, NULL, 0, JSON_COMPACT) > MAX_RIGHTS_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "its rights take over %d bytes", MAX_RIGHTS_BYTES);
    return tokens->in_force < MAX_IN_FORCE ||
           error_set(err, ERROR_CONFLICT, "%d tokens have been made: revoke one first",
                     MAX_IN_FORCE);
}

static bool check_wish(json_t *wish, const struct profiles *profiles, const char **name,
                       struct error *err)
{
    static const char *const keys[] = {"name",          "admin",        "profiles", "max_sessions",
                                       "max_memory_mb", "metrics_only", NULL};

    if (!json_field_only(wish, keys, err) || !json_field_require(wish, "name", err) ||
        !json_field_string(wish, "name", name, err))
        return false;

    struct owner *owner = keyring_read_owner(*name, wish, profiles, err);
    bool is_valid = owner != NULL;

    owner_release(owner);
    if (!is_valid)
        err->kind = ERROR_INVALID;
    return is_valid;
}

char *issued_tokens_make(struct issued_tokens *tokens, json_t *wish,
                         const struct profiles *profiles, const char *actor, struct error *err)
{
    unsigned char random[SECRET_BYTES];
    char secret[2 * SECRET_BYTES + 1];
    char digest_text[2 * sizeof(struct key_digest) + 1];
    const char *name = "";

    if (!check_wish(wish, profiles, &name, err) || !check_room(tokens, name, wish, err))
        return NULL;
    randombytes_buf(random, sizeof(random));

    struct key_digest digest =
        keyring_digest_token(sodium_bin2hex(secret, sizeof(secret), random, sizeof(random)));
    AUTO_JSON json_t *entry = new_entry(tokens, name);

    sodium_bin2hex(digest_text, sizeof(digest_text), digest.bytes, sizeof(digest.bytes));
    json_object_update_new(
        entry, json_pack("{ss sO ss}", "digest", digest_text, "rights", wish, "by", actor));
    if (!put(tokens, name, entry, err))
        return NULL;
    audit_record((struct audit_subject){.actor = actor, .owner = name}, "token_create",
                 json_pack("{sO}", "rights", wish));
    return alloc_string(secret);
}

static bool put_revocation(struct issued_tokens *tokens, const char *name, const char *actor,
                           struct error *err)
{
    AUTO_JSON json_t *entry = new_entry(tokens, name);

    if (!put(tokens, name, entry, err))
        return error_wrap(err, "the token is refused for now, but a restart would bring it back");
    audit_record((struct audit_subject){.actor = actor, .owner = name}, "token_revoke", NULL);
    return true;
}

bool issued_tokens_revoke(struct issued_tokens *tokens, const char *name, const char *actor,
                          struct error *err)
{
    if (keyring_is_configured(tokens->ring, name))
        return error_set(err, ERROR_CONFLICT,
                         "the token \"%s\" comes from the config: change it there, and send SIGHUP",
                         name);
    if (!digest_of(json_object_get(tokens->entries, name)))
        return error_set(err, ERROR_NOT_FOUND, "there is no token named \"%.64s\"", name);
    return put_revocation(tokens, name, actor, err);
}

/* Or it would come back when the config gives the name up. */
void issued_tokens_follow_config(struct issued_tokens *tokens)
{
    AUTO_STRINGS struct string_list taken = {0};
    const char *name;
    json_t *entry;
    struct error err;

    json_object_foreach (tokens->entries, name, entry) {
        if (digest_of(entry) && keyring_is_configured(tokens->ring, name))
            string_list_add(&taken, name);
    }
    for (size_t i = 0; i < taken.count; i++) {
        log_warning(NULL,
                    "the config has a token named \"%s\", so the one that was made is revoked",
                    taken.items[i]);
        if (!put_revocation(tokens, taken.items[i], NULL, &err))
            log_error(NULL, "%s", err.message);
    }
}

static bool load(struct issued_tokens *tokens, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(tokens->store, SQL("SELECT name, json FROM tokens ORDER BY name"));

    while (rows_next(&rows)) {
        AUTO_JSON json_t *entry = json_parse_object(rows_bytes(&rows, 1), err);

        if (!entry)
            return false;
        take_up(tokens, rows_text(&rows, 0), entry);
    }
    return rows_check(&rows, err);
}

struct issued_tokens *issued_tokens_open(struct event_base *loop, struct store *store,
                                         struct keyring *ring, struct error *err)
{
    struct issued_tokens *tokens = alloc_zeroed(sizeof(*tokens));

    *tokens = (struct issued_tokens){.store = store,
                                     .ring = ring,
                                     .entries = json_object(),
                                     .cutting = timer_new(loop, cut_off, tokens)};
    tokens->sign_outs = sign_outs_open(store, err);
    if (!tokens->sign_outs || !load(tokens, err)) {
        error_wrap(err, "read the stored tokens");
        issued_tokens_free(tokens);
        return NULL;
    }
    issued_tokens_follow_config(tokens);
    return tokens;
}

void issued_tokens_free(struct issued_tokens *tokens)
{
    if (!tokens)
        return;
    timer_free(tokens->cutting);
    string_list_clear(&tokens->losers);
    json_decref(tokens->entries);
    sign_outs_free(tokens->sign_outs);
    free(tokens);
}

struct sign_outs *issued_tokens_sign_outs(const struct issued_tokens *tokens)
{
    return tokens->sign_outs;
}

void issued_tokens_set_server(struct issued_tokens *tokens, struct http_server *server)
{
    tokens->server = server;
}

static json_t *cap(int64_t value)
{
    return value > 0 ? json_integer(value) : NULL;
}

json_t *issued_tokens_describe(const struct issued_tokens *tokens, const struct owner *owner)
{
    const json_t *entry = keyring_is_configured(tokens->ring, owner->name)
                              ? NULL
                              : json_object_get(tokens->entries, owner->name);
    struct timestamp created = clock_format(changed_us(entry));

    return json_pack(
        "{ss ss sb sb so? so? so? ss? sO?}", "name", owner->name, "source",
        entry ? "api" : "config", "admin", owner->is_admin, "metrics_only", owner->is_monitor,
        "profiles", owner->profiles.count > 0 ? string_list_to_json(&owner->profiles) : NULL,
        "max_sessions", cap(owner->max_sessions), "max_memory_mb", cap(owner->max_memory_mb),
        "created_at", entry ? created.text : NULL, "created_by", json_object_get(entry, "by"));
}

struct issued_summary issued_tokens_summary(const struct issued_tokens *tokens)
{
    struct issued_summary summary;
    unsigned char bytes[sizeof(tokens->summary)];
    uint64_t sum = sign_outs_sum(tokens->sign_outs);

    for (size_t i = 0; i < sizeof(bytes); i++, sum >>= 8)
        bytes[i] = tokens->summary[i] ^ (unsigned char)sum;
    sodium_bin2hex(summary.text, sizeof(summary.text), bytes, sizeof(bytes));
    return summary;
}

bool issued_tokens_are_in_use(const struct issued_tokens *tokens)
{
    return tokens->in_force > 0;
}

char *issued_tokens_export(const struct issued_tokens *tokens)
{
    AUTO_JSON json_t *both = json_pack("{sO sO}", "tokens", tokens->entries, "sign_outs",
                                       sign_outs_export(tokens->sign_outs));

    return json_to_text(both);
}

/* Of two from the same moment, every node must pick the same, and a revocation before all. */
static bool replaces(const json_t *theirs, const json_t *ours)
{
    if (!ours || changed_us(theirs) != changed_us(ours))
        return !ours || changed_us(theirs) > changed_us(ours);
    return strcmp(digest_of(theirs) ?: "", digest_of(ours) ?: "") < 0;
}

bool issued_tokens_merge(struct issued_tokens *tokens, struct bytes exported, struct error *err)
{
    AUTO_JSON json_t *both = json_parse_object(exported, err);
    json_t *theirs = json_object_get(both, "tokens");
    bool is_stored =
        both && sign_outs_merge(tokens->sign_outs, json_object_get(both, "sign_outs"), err);
    const char *name;
    json_t *entry;

    json_object_foreach (theirs, name, entry) {
        if (json_is_object(entry) && replaces(entry, json_object_get(tokens->entries, name)))
            is_stored &= put(tokens, name, entry, err);
    }
    issued_tokens_follow_config(tokens);
    return is_stored;
}
