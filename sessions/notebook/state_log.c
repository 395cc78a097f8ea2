#include "sessions/notebook/state_log.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

/* Stored as numbers. */
enum kind {
    KIND_RUN = 0,
    KIND_RESTART = 1,
    KIND_REPLAY = 2,
    KIND_MARK = 3,
    KIND_RETURN = 4,
};

enum {
    STEP_ROWS = 64
};

#define HAS_CELL                                                    \
    "EXISTS (SELECT 1 FROM cells WHERE id = state_log.cell_id AND " \
    "notebook = (SELECT key FROM notebooks WHERE session = state_log.session))"
#define CODE "coalesce(code, (SELECT code FROM executions WHERE key = execution))"

static char *write_supplies(const struct state_run *run)
{
    if (run->inputs.count == 0 && run->env.count == 0 && !run->sql)
        return NULL;

    AUTO_JSON json_t *json = json_pack("{so* so* ss*}", "inputs", string_list_to_json(&run->inputs),
                                       "env", string_list_to_json(&run->env), "sql", run->sql);
    return json_to_text(json);
}

/* A cell that failed in its first statement has left nothing behind. */
bool state_log_run(struct store *store, int64_t session_key, const char *kernel,
                   int64_t execution_key, const struct state_run *run, struct error *err)
{
    AUTO_FREE char *supplies = write_supplies(run);

    return store_write(
               store,
               SQL("INSERT INTO state_log (session, kernel, kind, execution, cell_id, is_sql, "
                   "  timeout_ms, failed_line, supplies) "
                   "SELECT session, ?1, ?2, key, cell_id, kernel = 'sql', ?3, ?4, CAST(?5 AS BLOB) "
                   "FROM executions WHERE key = ?6 AND "
                   "  (?4 = 0 OR (kernel != 'sql' AND (?4 > 1 OR instr(code, x'3b'))))",
                   SQL_TEXT(kernel), SQL_INT(KIND_RUN), SQL_INT(llround(run->timeout_s * 1000)),
                   SQL_INT(run->failed_line), SQL_TEXT(supplies), SQL_INT(execution_key)),
               err) &&
           (!supplies ||
            store_write(store,
                        SQL("UPDATE sessions SET recorded_bytes = recorded_bytes + ? WHERE key = ?",
                            SQL_INT(strlen(supplies)), SQL_INT(session_key)),
                        err));
}

static bool add(struct store *store, int64_t session_key, const char *kernel, enum kind kind,
                const char *label, struct error *err)
{
    return store_write(
        store,
        SQL("INSERT INTO state_log (session, kernel, kind, label) VALUES (?, ?, ?, ?)",
            SQL_INT(session_key), SQL_TEXT(kernel), SQL_INT(kind), SQL_TEXT(label)),
        err);
}

bool state_log_restart(struct store *store, int64_t session_key, const char *kernel,
                       struct error *err)
{
    return add(store, session_key, kernel, KIND_RESTART, NULL, err);
}

bool state_log_replay(struct store *store, int64_t session_key, const char *kernel,
                      struct error *err)
{
    return add(store, session_key, kernel, KIND_REPLAY, NULL, err);
}

bool state_log_mark(struct store *store, int64_t session_key, const char *kernel, const char *label,
                    struct error *err)
{
    return add(store, session_key, kernel, KIND_MARK, label, err);
}

bool state_log_return(struct store *store, int64_t session_key, const char *label,
                      struct error *err)
{
    return store_write(store,
                       SQL("INSERT INTO state_log (session, kernel, kind, target) "
                           "SELECT session, kernel, ?, key FROM state_log "
                           "WHERE session = ? AND label = ?",
                           SQL_INT(KIND_RETURN), SQL_INT(session_key), SQL_TEXT(label)),
                       err);
}

/* One kernel's part of a walk, which goes from the newest entry back. */
struct strand {
    char *kernel;
    int64_t newest;     /* entries after this one were undone */
    bool is_built_upon; /* the state at this point was used as it stood, with no replay */
};

struct state_walk {
    struct store *store;
    int64_t session_key;
    char *only;
    int64_t before;     /* 0 once the whole log is read */
    bool is_built_upon; /* for a kernel that the walk has yet to meet */
    struct strand *strands;
    size_t strand_count;
    int64_t *runs; /* newest first */
    size_t count;
    size_t capacity;
};

struct state_walk *state_walk_new(struct store *store, int64_t session_key, const char *only,
                                  bool is_for_replay)
{
    struct state_walk *walk = alloc_zeroed(sizeof(*walk));

    *walk = (struct state_walk){.store = store,
                                .session_key = session_key,
                                .only = alloc_string(only),
                                .before = INT64_MAX,
                                .is_built_upon = !is_for_replay};
    return walk;
}

void state_walk_free(struct state_walk *walk)
{
    if (!walk)
        return;
    for (size_t i = 0; i < walk->strand_count; i++)
        free(walk->strands[i].kernel);
    free(walk->strands);
    free(walk->runs);
    free(walk->only);
    free(walk);
}

static struct strand *strand_of(struct state_walk *walk, const char *kernel)
{
    for (size_t i = 0; i < walk->strand_count; i++) {
        if (strcasecmp(walk->strands[i].kernel, kernel) == 0)
            return &walk->strands[i];
    }
    walk->strands = alloc_resize(walk->strands, walk->strand_count + 1, sizeof(*walk->strands));
    walk->strands[walk->strand_count] =
        (struct strand){alloc_string(kernel), INT64_MAX, walk->is_built_upon};
    return &walk->strands[walk->strand_count++];
}

static void add_run(struct state_walk *walk, int64_t key)
{
    if (walk->count == walk->capacity) {
        walk->capacity = 2 * walk->capacity + 16;
        walk->runs = alloc_resize(walk->runs, walk->capacity, sizeof(*walk->runs));
    }
    walk->runs[walk->count++] = key;
}

static void pass_replay_of_all(struct state_walk *walk, int64_t key)
{
    walk->is_built_upon = false;
    for (size_t i = 0; i < walk->strand_count; i++)
        walk->strands[i].is_built_upon &= key > walk->strands[i].newest;
}

static void pass(struct state_walk *walk, int64_t key, const char *kernel, enum kind kind,
                 int64_t target)
{
    if (!kernel) {
        pass_replay_of_all(walk, key);
        return;
    }
    if (walk->only && strcasecmp(walk->only, kernel) != 0)
        return;

    struct strand *strand = strand_of(walk, kernel);
    if (key > strand->newest)
        return;
    if (kind == KIND_RETURN)
        strand->newest = target;
    else if (kind != KIND_RESTART)
        strand->is_built_upon = kind != KIND_REPLAY;
    else if (strand->is_built_upon)
        strand->newest = 0;
    if (kind == KIND_RUN)
        add_run(walk, key);
}

static bool read_some(struct state_walk *walk, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(walk->store, SQL("SELECT key, kernel, kind, target FROM state_log "
                                    "WHERE session = ? AND key < ? ORDER BY key DESC",
                                    SQL_INT(walk->session_key), SQL_INT(walk->before)));

    for (int i = 0; i < STEP_ROWS && walk->before > 0; i++) {
        walk->before = rows_next(&rows) ? rows_int(&rows, 0) : 0;
        if (walk->before > 0)
            pass(walk, walk->before, rows_text(&rows, 1), (enum kind)rows_int(&rows, 2),
                 rows_int(&rows, 3));
    }
    return rows_check(&rows, err);
}

bool state_walk_next(struct state_walk *walk, int64_t *entry, bool *is_done, struct error *err)
{
    if (walk->before > 0 && !read_some(walk, err))
        return false;
    *entry = walk->before == 0 && walk->count > 0 ? walk->runs[--walk->count] : 0;
    *is_done = walk->before == 0 && walk->count == 0;
    return true;
}

static bool read_supplies(struct bytes text, struct state_entry *entry, struct error *err)
{
    AUTO_JSON json_t *json = json_parse_object(text, err);

    entry->sql = alloc_string(json_string_value(json_object_get(json, "sql")));
    return json && json_field_strings(json, "inputs", &entry->run.inputs, err) &&
           json_field_strings(json, "env", &entry->run.env, err);
}

bool state_log_read(struct store *store, int64_t entry, struct state_entry *out, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT cell_id, iif(is_sql, 'sql', kernel), " CODE ", timeout_ms, failed_line, "
                   "supplies FROM state_log WHERE key = ? AND " HAS_CELL,
                   SQL_INT(entry)));

    if (!rows_next(&rows))
        return rows_check(&rows, err);
    snprintf(out->cell_id, sizeof(out->cell_id), "%s", rows_text(&rows, 0));
    out->kernel = alloc_string(rows_text(&rows, 1));
    buffer_append(&out->code, rows_bytes(&rows, 2));
    out->run.timeout_s = (double)rows_int(&rows, 3) / 1000;
    out->run.failed_line = rows_int(&rows, 4);
    return rows_bytes(&rows, 5).len == 0 || read_supplies(rows_bytes(&rows, 5), out, err);
}

bool state_log_copy(struct store *store, int64_t entry, int64_t to_session_key, size_t *bytes,
                    struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("INSERT INTO state_log (session, kernel, kind, cell_id, is_sql, timeout_ms, "
                   "  failed_line, supplies, code) "
                   "SELECT ?, kernel, kind, cell_id, is_sql, timeout_ms, failed_line, supplies, "
                   " " CODE " FROM state_log WHERE key = ? AND " HAS_CELL " RETURNING length(code)",
                   SQL_INT(to_session_key), SQL_INT(entry)));

    while (rows_next(&rows))
        *bytes += (size_t)rows_int(&rows, 0);
    return rows_check(&rows, err);
}
