#include "gateway/cluster/asked_keys.h"

#include <sodium.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"

enum {
    MAX_KEYS = 200 * 1000,
    PLACING_US = 1000 * 1000,
};

static bool read_history(struct store *store, struct bytes digest, struct key_history *history,
                         struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT asked FROM asked_keys WHERE digest = ?", SQL_BYTES(digest)));

    if (!rows_next(&rows))
        return rows_check(&rows, err);

    int64_t age_us = clock_wall_us() - rows_int(&rows, 0);
    *history = (struct key_history){true, age_us >= 0 && age_us < PLACING_US};
    return true;
}

static bool add(struct store *store, struct bytes digest, struct error *err)
{
    return store_write(store,
                       SQL("REPLACE INTO asked_keys (digest, asked) VALUES (?, ?)",
                           SQL_BYTES(digest), SQL_INT(clock_wall_us())),
                       err) &&
           store_write(store,
                       SQL("DELETE FROM asked_keys WHERE key <= ?",
                           SQL_INT(store_inserted_key(store) - MAX_KEYS)),
                       err);
}

struct key_history asked_keys_note(struct store *store, const char *owner, const char *key)
{
    AUTO_FREE char *text = alloc_format("%s\n%s", owner, key);
    unsigned char hash[crypto_generichash_BYTES_MIN];
    struct bytes digest = {(const char *)hash, sizeof(hash)};
    struct key_history history = {0};
    struct error err;

    crypto_generichash(hash, sizeof(hash), (const unsigned char *)text, strlen(text), NULL, 0);
    if (read_history(store, digest, &history, &err) &&
        (history.is_being_placed ||
         (store_begin(store, &err) && store_finish(store, add(store, digest, &err), &err))))
        return history;

    /* A node that cannot remember a key must not vouch that it is new. */
    log_debug(NULL, "note an idempotency key: %s", err.message);
    return (struct key_history){.was_asked = true};
}
