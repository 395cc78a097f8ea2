#include "gateway/server/sign_outs.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"

struct sign_outs {
    struct store *store;
    json_t *by_name; /* arrays of expiries, the earliest first */
};

static int64_t expiry_at(const json_t *expiries, size_t index)
{
    return json_integer_value(json_array_get(expiries, index));
}

/* How many are earlier. */
static size_t place_of(const json_t *expiries, int64_t expiry_us)
{
    size_t place = 0;

    while (place < json_array_size(expiries) && expiry_at(expiries, place) < expiry_us)
        place++;
    return place;
}

bool sign_outs_include(const struct sign_outs *sign_outs, const char *name, int64_t expiry_us)
{
    const json_t *expiries = json_object_get(sign_outs->by_name, name);
    size_t place = place_of(expiries, expiry_us);

    return expiry_at(expiries, place) == expiry_us ||
           (place == 0 && json_array_size(expiries) == SIGN_OUTS_KEPT);
}

/* Returns whether it was news. */
static bool remember(struct sign_outs *sign_outs, const char *name, int64_t expiry_us)
{
    if (expiry_us <= clock_wall_us() || sign_outs_include(sign_outs, name, expiry_us))
        return false;
    if (!json_object_get(sign_outs->by_name, name))
        json_object_set_new(sign_outs->by_name, name, json_array());

    json_t *expiries = json_object_get(sign_outs->by_name, name);

    json_array_insert_new(expiries, place_of(expiries, expiry_us), json_integer(expiry_us));
    if (json_array_size(expiries) > SIGN_OUTS_KEPT)
        json_array_remove(expiries, 0);
    return true;
}

static bool store_one(struct store *store, const char *name, int64_t expiry_us, struct error *err)
{
    return store_write(store,
                       SQL("INSERT OR IGNORE INTO sign_outs (name, expiry) VALUES (?, ?)",
                           SQL_TEXT(name), SQL_INT(expiry_us)),
                       err) &&
           store_write(store,
                       SQL("DELETE FROM sign_outs WHERE expiry < ?1 OR name = ?2 AND expiry < "
                           "(SELECT expiry FROM sign_outs WHERE name = ?2 ORDER BY expiry DESC "
                           "LIMIT 1 OFFSET ?3)",
                           SQL_INT(clock_wall_us()), SQL_TEXT(name), SQL_INT(SIGN_OUTS_KEPT - 1)),
                       err);
}

bool sign_outs_add(struct sign_outs *sign_outs, const char *name, int64_t expiry_us,
                   struct error *err)
{
    return !remember(sign_outs, name, expiry_us) ||
           store_one(sign_outs->store, name, expiry_us, err);
}

struct sign_outs *sign_outs_open(struct store *store, struct error *err)
{
    struct sign_outs *sign_outs = alloc_zeroed(sizeof(*sign_outs));
    AUTO_ROWS struct rows rows = store_read(store, SQL("SELECT name, expiry FROM sign_outs"));

    *sign_outs = (struct sign_outs){store, json_object()};
    while (rows_next(&rows))
        remember(sign_outs, rows_text(&rows, 0), rows_int(&rows, 1));
    if (!rows_check(&rows, err))
        sign_outs_free(TAKE(sign_outs));
    return sign_outs;
}

void sign_outs_free(struct sign_outs *sign_outs)
{
    if (sign_outs)
        json_decref(sign_outs->by_name);
    free(sign_outs);
}

uint64_t sign_outs_sum(const struct sign_outs *sign_outs)
{
    int64_t now_us = clock_wall_us();
    uint64_t sum = 0;
    const char *name;
    json_t *expiries;

    json_object_foreach (sign_outs->by_name, name, expiries) {
        for (size_t i = place_of(expiries, now_us); i < json_array_size(expiries); i++)
            sum += (uint64_t)expiry_at(expiries, i);
    }
    return sum;
}

json_t *sign_outs_export(const struct sign_outs *sign_outs)
{
    return sign_outs->by_name;
}

bool sign_outs_merge(struct sign_outs *sign_outs, json_t *exported, struct error *err)
{
    bool is_stored = true;
    const char *name;
    json_t *expiries;

    json_object_foreach (exported, name, expiries) {
        for (size_t i = 0; i < json_array_size(expiries); i++)
            is_stored &= sign_outs_add(sign_outs, name, expiry_at(expiries, i), err);
    }
    return is_stored;
}
