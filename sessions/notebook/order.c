#include "sessions/notebook/order.h"

#include "protocol/base/alloc.h"

static bool read_number(struct store *store, struct sql sql, int64_t *number, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(store, sql);

    *number = rows_next(&rows) ? rows_int(&rows, 0) : 0;
    return rows_check(&rows, err);
}

bool order_at_end(struct store *store, int64_t notebook_key, int64_t *position, struct error *err)
{
    if (!read_number(
            store, SQL("SELECT max(position) FROM cells WHERE notebook = ?", SQL_INT(notebook_key)),
            position, err))
        return false;
    *position += ORDER_GAP;
    return true;
}

/* Takes in the cells after `before` until the nth is more than n squared away, and spreads them
 * evenly. On average that moves only about log n of them (Dietz and Sleator's order lists). */
bool order_after(struct store *store, int64_t notebook_key, int64_t before, int64_t *position,
                 struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store,
        SQL("SELECT key, position FROM cells WHERE notebook = ? AND position > ? ORDER BY position",
            SQL_INT(notebook_key), SQL_INT(before)));
    AUTO_FREE int64_t *crowded = NULL;
    int64_t count = 0;
    int64_t gap = ORDER_GAP;

    while (rows_next(&rows)) {
        int64_t width = rows_int(&rows, 1) - before;

        if (width > (count + 1) * (count + 1)) {
            gap = width / (count + 2);
            break;
        }
        crowded = alloc_resize(crowded, (size_t)count + 1, sizeof(*crowded));
        crowded[count++] = rows_int(&rows, 0);
    }
    if (!rows_check(&rows, err))
        return false;
    rows_close(&rows);

    *position = before + gap;
    for (int64_t i = 0; i < count; i++) {
        if (!store_write(store,
                         SQL("UPDATE cells SET position = ? WHERE key = ?",
                             SQL_INT(*position + (i + 1) * gap), SQL_INT(crowded[i])),
                         err))
            return false;
    }
    return true;
}

bool order_at_index(struct store *store, int64_t notebook_key, int64_t index, int64_t moving_key,
                    int64_t *position, struct error *err)
{
    int64_t before = 0;

    if (index > 0 &&
        !read_number(store,
                     SQL("SELECT position FROM cells WHERE notebook = ? AND key != ? "
                         "ORDER BY position LIMIT 1 OFFSET ?",
                         SQL_INT(notebook_key), SQL_INT(moving_key), SQL_INT(index - 1)),
                     &before, err))
        return false;
    return order_after(store, notebook_key, before, position, err);
}

bool order_list(struct store *store, int64_t notebook_key, int64_t first, int64_t last,
                size_t limit, int64_t **keys, size_t *count, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT key FROM cells WHERE notebook = ? AND position BETWEEN ? AND ? "
                   "ORDER BY position",
                   SQL_INT(notebook_key), SQL_INT(first), SQL_INT(last)));

    *keys = alloc_resize(NULL, limit + 1, sizeof(**keys));
    for (*count = 0; rows_next(&rows) && *count < limit;)
        (*keys)[(*count)++] = rows_int(&rows, 0);
    return rows_check(&rows, err);
}

bool order_index_of(struct store *store, int64_t notebook_key, int64_t position, int64_t *index,
                    struct error *err)
{
    return read_number(store,
                       SQL("SELECT count(*) FROM cells WHERE notebook = ? AND position < ?",
                           SQL_INT(notebook_key), SQL_INT(position)),
                       index, err);
}
