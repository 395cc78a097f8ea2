#include "sessions/environment/collector.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/worker.h"

enum {
    AGAIN_MS = 60 * 1000 /* while what is in use is over the limit */
};

struct collector {
    const struct environments_plan *plan;
    struct workers *workers;
    bool (*let_go)(struct cache_id id, void *context);
    void *context;
    struct timer *timer;
    bool is_busy;
    bool is_wanted; /* again, once it is not busy */
    bool is_closed;
    struct cache_item *items;
    size_t count;
};

static bool list_recorded(struct store *store, struct string_list *ids, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT DISTINCT json_extract(part.value, '$.id') FROM "
                   "(SELECT CAST(settings AS TEXT) AS text FROM sessions WHERE NOT deleted AND "
                   "instr(settings, CAST('\"environment\"' AS BLOB))), "
                   "json_each(text, '$.environment') AS part"));

    while (rows_next(&rows))
        string_list_add(ids, rows_text(&rows, 0) ?: "");
    return rows_check(&rows, err);
}

/* Returns how many bytes too many are left. */
static int64_t discard_unused(struct collector *collector)
{
    const struct environments_plan *plan = collector->plan;
    AUTO_STRINGS struct string_list recorded = {0};
    int64_t excess = -plan->cache_bytes;
    struct error err;

    for (size_t i = 0; i < collector->count; i++)
        excess += collector->items[i].bytes;
    if (excess > 0 && !list_recorded(plan->store, &recorded, &err)) {
        log_warning(NULL, "find the environments in use: %s", err.message);
        return excess;
    }
    for (size_t i = 0; excess > 0 && i + 1 < collector->count; i++) {
        struct cache_id id = collector->items[i].id;

        if (string_list_has(&recorded, id.text) || !collector->let_go(id, collector->context) ||
            !cache_discard(plan->cache, id))
            continue;
        log_info(NULL, "removing %s, since the cache is over cache_mb", id.text);
        excess -= collector->items[i].bytes;
        collector->is_wanted = true;
    }
    return excess;
}

static void survey(void *context)
{
    struct collector *collector = context;

    collector->items = cache_survey(collector->plan->cache, &collector->count);
}

static void on_surveyed(void *context)
{
    struct collector *collector = context;

    collector->is_busy = false;
    if (!collector->is_closed && discard_unused(collector) > 0)
        timer_start(collector->timer, AGAIN_MS);
    free(TAKE(collector->items));
    if (collector->is_wanted)
        collector_wake(collector);
}

void collector_wake(struct collector *collector)
{
    collector->is_wanted = collector->is_busy;
    if (collector->is_busy || collector->is_closed || !file_is_directory(collector->plan->cache))
        return;
    collector->is_busy = true;
    workers_run(collector->workers, survey, on_surveyed, collector);
}

static void on_timer(void *context)
{
    collector_wake(context);
}

struct collector *collector_new(const struct environments_plan *plan, struct workers *workers,
                                bool (*let_go)(struct cache_id id, void *context), void *context)
{
    struct collector *collector = alloc_zeroed(sizeof(*collector));

    *collector = (struct collector){.plan = plan,
                                    .workers = workers,
                                    .let_go = let_go,
                                    .context = context,
                                    .timer = timer_new(plan->loop, on_timer, collector)};
    timer_start(collector->timer, 0);
    return collector;
}

void collector_close(struct collector *collector)
{
    collector->is_closed = true;
}

void collector_free(struct collector *collector)
{
    timer_free(collector->timer);
    free(collector);
}
