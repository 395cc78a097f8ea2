#include "sessions/session/teardown.h"

#include <stdlib.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/worker.h"
#include "sessions/sandbox/public.h"
#include "sessions/session/archive.h"
#include "sessions/workspace/public.h"

enum {
    THREADS = 4,
    FLATTENING_THREADS = 2,
    POLL_MS = 2,
};

struct teardown {
    LIST_ENTRY(teardown) entry;
    struct teardowns *all;
    struct record record; /* only its key and its id */
    enum teardown_fate fate;
    bool has_own_workspace;
    struct remains *remains;
    struct timer *cleaner_poll;

    bool has_survivors;
    bool has_files;
    bool has_overlays;
};

struct teardowns {
    struct event_base *loop;
    const struct state_dir *state;
    const struct cleaner *cleaner;
    struct archive *archive;
    struct workers *workers;
    struct workers *flatteners;
    int64_t reserve_bytes;
    LIST_HEAD(, teardown) list;
    LIST_HEAD(, end_wait) waits;
    void (*on_finish)(void *context);
    void *context;
};

static void watch_end(void *context)
{
    struct teardown *teardown = context;
    const struct state_dir *state = teardown->all->state;
    AUTO_FREE char *views = views_folder(state, teardown->record.id.text);

    teardown->has_survivors = !remains_await(teardown->remains);
    if (teardown->fate == TEARDOWN_KEPT_FOR_FILES && teardown->has_own_workspace)
        teardown->has_files = disk_walk_finds_files(state->workspaces_fd, teardown->record.id.text);
    if (teardown->fate == TEARDOWN_KEPT_FOR_FILES && !teardown->has_files)
        teardown->has_files = views_have_changes(state, views);
    teardown->has_overlays = overlays_user(state, teardown->record.id.text) != 0;
}

void teardown_await(struct teardowns *all, const char *id, struct end_wait *wait)
{
    wait->id = uuid_of(id);
    wait->is_waiting = true;
    LIST_INSERT_HEAD(&all->waits, wait, entry);
}

void end_wait_cancel(struct end_wait *wait)
{
    if (wait->is_waiting)
        LIST_REMOVE(wait, entry);
    wait->is_waiting = false;
}

static struct end_wait *find_wait(const struct teardowns *all, const char *id)
{
    struct end_wait *wait;

    LIST_FOREACH (wait, &all->waits, entry) {
        if (strcmp(wait->id.text, id) == 0)
            break;
    }
    return wait;
}

static void end_waits(const struct teardowns *all, struct uuid id, const struct error *err)
{
    for (struct end_wait *wait; (wait = find_wait(all, id.text));) {
        end_wait_cancel(wait);
        wait->done(err, wait->context);
    }
}

void teardown_call_off(const struct teardowns *all, const char *id, const struct error *err)
{
    end_waits(all, uuid_of(id), err);
}

static void finish(struct teardown *teardown)
{
    const struct teardowns *all = teardown->all;
    struct error err;

    LIST_REMOVE(teardown, entry);
    error_set(&err, ERROR_FAILED, "the session has ended, but one of its processes will not die");
    end_waits(all, teardown->record.id, teardown->has_survivors ? &err : NULL);
    all->on_finish(all->context);
    timer_free(teardown->cleaner_poll);
    free(teardown);
}

/* One that is kept cannot run again until its cgroups have been cleared. */
static void finish_after_cleaner(void *context)
{
    struct teardown *teardown = context;

    if (teardown->fate != TEARDOWN_DELETED &&
        cleaner_is_clearing(teardown->all->cleaner, teardown->record.id.text))
        timer_start(teardown->cleaner_poll, POLL_MS);
    else
        finish(teardown);
}

static void keep_if_it_has_files(struct teardown *teardown)
{
    const struct teardowns *all = teardown->all;
    const char *id = teardown->record.id.text;
    AUTO_FREE char *path = record_workspace_path(&teardown->record, all->state);
    struct error err;

    if (teardown->has_files || teardown->has_survivors)
        log_info(id, "its files stay in %s", path);
    else if (archive_delete_stopped(all->archive, &teardown->record, "it has no files", &err))
        teardown->fate = TEARDOWN_DELETED;
    else
        log_warning(id, "it is stopped, but not deleted: %s", err.message);
}

static void flatten(void *context)
{
    const struct teardown *teardown = context;
    const char *id = teardown->record.id.text;
    struct error err;

    if (!overlays_flatten(teardown->all->state, id, teardown->all->reserve_bytes, &err))
        log_warning(id, "only the gateway can show its files for now: %s", err.message);
}

static void on_ended(void *context)
{
    struct teardown *teardown = context;

    child_reap();
    remains_free(TAKE(teardown->remains));
    if (teardown->has_survivors)
        log_warning(teardown->record.id.text, "one of its processes will not end");
    if (teardown->fate == TEARDOWN_KEPT_FOR_FILES)
        keep_if_it_has_files(teardown);
    if (teardown->has_overlays && teardown->fate != TEARDOWN_DELETED && !teardown->has_survivors)
        workers_run(teardown->all->flatteners, flatten, finish_after_cleaner, teardown);
    else
        finish_after_cleaner(teardown);
}

void teardown_begin(struct teardowns *all, const struct record *record, enum teardown_fate fate,
                    struct remains *remains)
{
    struct teardown *teardown = alloc_zeroed(sizeof(*teardown));

    *teardown = (struct teardown){
        .all = all,
        .record = {.key = record->key, .id = record->id},
        .fate = fate,
        .has_own_workspace = !record->workspace,
        .remains = remains,
        .cleaner_poll = timer_new(all->loop, finish_after_cleaner, teardown),
    };
    LIST_INSERT_HEAD(&all->list, teardown, entry);
    workers_run(all->workers, watch_end, on_ended, teardown);
}

bool teardown_is_under_way(const struct teardowns *all, const char *id)
{
    const struct teardown *teardown;

    LIST_FOREACH (teardown, &all->list, entry) {
        if (!id || strcmp(teardown->record.id.text, id) == 0)
            return true;
    }
    return false;
}

struct teardowns *teardowns_new(struct event_base *loop, const struct state_dir *state,
                                const struct cleaner *cleaner, struct archive *archive,
                                int64_t reserve_bytes, void (*on_finish)(void *context),
                                void *context, struct error *err)
{
    struct workers *workers = workers_new(loop, THREADS, err);
    struct workers *flatteners = workers ? workers_new(loop, FLATTENING_THREADS, err) : NULL;

    if (!flatteners) {
        workers_free(workers);
        return NULL;
    }

    struct teardowns *all = alloc_zeroed(sizeof(*all));
    *all = (struct teardowns){.loop = loop,
                              .state = state,
                              .cleaner = cleaner,
                              .archive = archive,
                              .workers = workers,
                              .flatteners = flatteners,
                              .reserve_bytes = reserve_bytes,
                              .on_finish = on_finish,
                              .context = context};
    return all;
}

void teardowns_free(struct teardowns *all)
{
    struct teardown *next;

    if (!all)
        return;
    workers_free(all->workers);
    workers_free(all->flatteners);
    for (struct teardown *teardown = LIST_FIRST(&all->list); teardown; teardown = next) {
        next = LIST_NEXT(teardown, entry);
        finish(teardown);
    }
    free(all);
}
