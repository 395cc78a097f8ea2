#include "sessions/session/erasure.h"

#include "protocol/base/macros.h"
#include "sessions/outputs/public.h"

/* What one call deletes, but at least one row. */
enum {
    STEP_ROWS = 64,
    STEP_BYTES = 1024 * 1024,
};

/* How much a call has deleted so far. */
struct budget {
    int64_t rows;
    int64_t bytes;
};

static bool is_spent(const struct budget *budget)
{
    return budget->rows >= STEP_ROWS || budget->bytes >= STEP_BYTES;
}

/* Runs a DELETE of one row that returns its size, until it finds none or the budget is spent. */
static bool delete_each(struct store *store, struct sql sql, struct budget *budget,
                        struct error *err)
{
    for (bool has_more = true; has_more && !is_spent(budget);) {
        AUTO_ROWS struct rows rows = store_read(store, sql);

        for (has_more = false; rows_next(&rows); has_more = true) {
            budget->rows++;
            budget->bytes += rows_int(&rows, 0);
        }
        if (!rows_check(&rows, err))
            return false;
    }
    return true;
}

static bool find_oldest(struct store *store, int64_t session_key, int64_t *key, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT min(key) FROM executions WHERE session = ?", SQL_INT(session_key)));

    *key = rows_next(&rows) ? rows_int(&rows, 0) : 0;
    return rows_check(&rows, err);
}

static bool delete_execution(struct store *store, int64_t key, struct budget *budget,
                             struct error *err)
{
    bool is_kept = false;

    if (!sharing_hand_over(store, key, &is_kept, err))
        return false;
    budget->rows += is_kept;
    return is_kept ||
           (delete_each(store,
                        SQL("DELETE FROM outputs WHERE rowid = (SELECT rowid FROM outputs "
                            "WHERE execution = ? LIMIT 1) RETURNING length(content)",
                            SQL_INT(key)),
                        budget, err) &&
            delete_each(store,
                        SQL("DELETE FROM output_starts WHERE execution = ?1 AND position = (SELECT "
                            "min(position) FROM output_starts WHERE execution = ?1) RETURNING 0",
                            SQL_INT(key)),
                        budget, err) &&
            delete_each(
                store,
                SQL("DELETE FROM executions WHERE key = ? RETURNING length(code)", SQL_INT(key)),
                budget, err));
}

/* Its cells go first, so that nothing passes to it by the time that its executions do. */
static bool delete_some(struct store *store, int64_t session_key, struct budget *budget,
                        struct error *err)
{
    const struct sql tables[] = {
        SQL("DELETE FROM cells WHERE key = (SELECT key FROM cells WHERE notebook = "
            "(SELECT key FROM notebooks WHERE session = ?) LIMIT 1) RETURNING bytes",
            SQL_INT(session_key)),
        SQL("DELETE FROM state_log WHERE key = (SELECT key FROM state_log WHERE session = ? "
            "LIMIT 1) RETURNING length(code)",
            SQL_INT(session_key)),
        SQL("DELETE FROM displays WHERE rowid = (SELECT rowid FROM displays WHERE session = ? "
            "LIMIT 1) RETURNING length(content)",
            SQL_INT(session_key)),
    };

    for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
        if (!delete_each(store, tables[i], budget, err))
            return false;
    }
    for (int64_t key = -1; key != 0 && !is_spent(budget);) {
        if (!find_oldest(store, session_key, &key, err) ||
            (key != 0 && !delete_execution(store, key, budget, err)))
            return false;
    }
    return true;
}

bool erasure_delete_some(struct store *store, int64_t session_key, bool *worked, struct error *err)
{
    struct budget budget = {0};
    bool ok = store_begin(store, err) &&
              store_finish(store, delete_some(store, session_key, &budget, err), err);

    *worked = ok && budget.rows > 0;
    return ok;
}
