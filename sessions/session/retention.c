#include "sessions/session/retention.h"

#include <fcntl.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/worker.h"
#include "sessions/workspace/public.h"

#define DAY_S 86400.0

/* Clients can still change the files of a session that has stopped. */
#define MEASURE_EVERY_US (3600 * INT64_C(1000000))

struct retention {
    const struct state_dir *state;
    struct store *store;
    struct retention_limits limits;
    void (*on_news)(void *context);
    void *context;

    struct workers *thread;
    atomic_bool is_closing;
    struct uuid subject; /* whose workspace the thread is measuring, or empty */
    int64_t subject_bytes;
};

bool retention_limits_read(struct retention_limits *limits, const json_t *config, struct error *err)
{
    *limits = (struct retention_limits){.age_s = 7 * DAY_S, .sessions = 10000};
    return json_field_number(config, "retention_s", 0, 3650 * DAY_S, &limits->age_s, err) &&
           json_field_integer(config, "max_stopped_sessions", 0, INT32_MAX, &limits->sessions,
                              err) &&
           json_field_integer(config, "max_stopped_mb", 1, INT32_MAX, &limits->total_mb, err);
}

static void measure(void *context)
{
    struct retention *retention = context;
    AUTO_FREE char *views = views_folder(retention->state, retention->subject.text);

    retention->subject_bytes = disk_walk(AT_FDCWD, views, INT64_MAX, &retention->is_closing) +
                               disk_walk(retention->state->workspaces_fd, retention->subject.text,
                                         INT64_MAX, &retention->is_closing) +
                               disk_walk(retention->state->saved_fd, retention->subject.text,
                                         INT64_MAX, &retention->is_closing);
}

static void on_measured(void *context)
{
    struct retention *retention = context;
    struct uuid id = retention->subject;
    struct error err;

    retention->subject = (struct uuid){0};
    if (retention->is_closing)
        return;
    if (store_write(retention->store,
                    SQL("UPDATE sessions SET workspace_bytes = ?, measured = ? WHERE id = ?",
                        SQL_INT(retention->subject_bytes), SQL_INT(clock_wall_us()),
                        SQL_TEXT(id.text)),
                    &err))
        retention->on_news(retention->context);
    else
        log_warning(id.text, "store the size of its workspace: %s", err.message);
}

static bool measure_next(struct retention *retention, struct error *err)
{
    if (retention->limits.total_mb == 0 || retention->subject.text[0])
        return true;

    AUTO_ROWS struct rows rows = store_read(
        retention->store,
        SQL("SELECT id FROM sessions WHERE stopped NOTNULL AND NOT deleted AND "
            "snapshot IS NULL AND measured < max(stopped, ?) ORDER BY stopped DESC LIMIT 1",
            SQL_INT(clock_wall_us() - MEASURE_EVERY_US)));
    if (rows_next(&rows)) {
        retention->subject = uuid_of(rows_text(&rows, 0));
        workers_run(retention->thread, measure, on_measured, retention);
    }
    return rows_check(&rows, err);
}

static bool choose_by_age(const struct retention *retention, struct record *record,
                          const char **why, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        retention->store, SQL("SELECT key, id FROM sessions WHERE stopped < ? AND NOT deleted "
                              "AND snapshot IS NULL ORDER BY stopped LIMIT 1",
                              SQL_INT(clock_wall_us() - (int64_t)(retention->limits.age_s * 1e6))));

    if (!rows_next(&rows))
        return rows_check(&rows, err);
    record->key = rows_int(&rows, 0);
    record->id = uuid_of(rows_text(&rows, 1));
    *why = "it has been stopped for too long (retention_s)";
    return true;
}

static bool choose_by_owner(const struct retention *retention, struct record *record,
                            const char **why, struct error *err)
{
    const struct retention_limits *limits = &retention->limits;

    /* Beside min(), SQLite gives plain columns from the row that has it. A size from before the
     * session last ran does not count. */
    AUTO_ROWS struct rows rows = store_read(
        retention->store,
        SQL("SELECT key, id, count FROM sessions JOIN ("
            "SELECT key, min(stopped), count(*) AS count FROM sessions "
            "WHERE stopped NOTNULL AND NOT deleted AND snapshot IS NULL "
            "GROUP BY owner HAVING count(*) > ? OR "
            "sum(recorded_bytes + command_bytes + iif(measured < stopped, 0, workspace_bytes)) > ? "
            "LIMIT 1) USING (key)",
            SQL_INT(limits->sessions),
            SQL_INT(limits->total_mb > 0 ? limits->total_mb * (int64_t)MIB : INT64_MAX)));

    if (!rows_next(&rows))
        return rows_check(&rows, err);
    record->key = rows_int(&rows, 0);
    record->id = uuid_of(rows_text(&rows, 1));
    *why = rows_int(&rows, 2) > limits->sessions
               ? "too many sessions of its token have stopped since (max_stopped_sessions)"
               : "its token's stopped sessions take too much of the disk (max_stopped_mb)";
    return true;
}

bool retention_choose(struct retention *retention, struct record *record, const char **why,
                      struct error *err)
{
    *why = NULL;
    return choose_by_age(retention, record, why, err) &&
           (*why || choose_by_owner(retention, record, why, err)) &&
           (*why || measure_next(retention, err));
}

struct retention *retention_new(struct event_base *loop, const struct state_dir *state,
                                struct store *store, const struct retention_limits *limits,
                                void (*on_news)(void *context), void *context, struct error *err)
{
    struct workers *thread = workers_new(loop, 1, err);

    if (!thread)
        return NULL;

    struct retention *retention = alloc_zeroed(sizeof(*retention));
    retention->state = state;
    retention->store = store;
    retention->limits = *limits;
    retention->on_news = on_news;
    retention->context = context;
    retention->thread = thread;
    return retention;
}

void retention_free(struct retention *retention)
{
    if (!retention)
        return;
    retention->is_closing = true;
    workers_free(retention->thread);
    free(retention);
}
