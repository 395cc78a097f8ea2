/* Reads the events of every workspace that is followed, and shares out the time for visits. */

#include "sessions/workspace/changes_state.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"

enum {
    MAX_EVENTS_PER_SECOND = 4096, /* for one directory */
    MAX_READS_PER_DRAIN = 256,    /* enough for a full queue of the usual length */
    REST_MS = 5,
    BUSY_REST_MS = 1,
};

/* A flood would cost the gateway as much as it costs its source, and would overflow the queue that
 * all workspaces share. So the directory goes unwatched until someone asks. */
static void count_event(struct watched_directory *directory, int64_t now_us)
{
    struct changes *changes = directory->tree->owner;

    if (directory->second != now_us / 1000000) {
        directory->second = now_us / 1000000;
        directory->event_count = 0;
    }
    if (++directory->event_count < MAX_EVENTS_PER_SECOND)
        return;
    change_scan_plan(changes, directory->path, VISIT_RETURN, changes->hub->drained_us);
    watched_directory_remove(directory);
}

static void note_event(struct changes *changes, const struct inotify_event *event, const char *path,
                       int64_t now_us)
{
    if (event->mask & (IN_DELETE | IN_MOVED_FROM)) {
        journal_forget(&changes->journal, path);
    } else if (event->mask & IN_ISDIR) {
        change_scan_plan_directory(changes, path, VISIT_ARRIVAL, now_us);
        changes->is_busy = changes->visits.count + changes->watchings.count > 0;
    } else {
        /* Closing is the only sign of a write through a mapping, but it proves none. */
        changes_note_file(changes, path, now_us, event->mask & IN_CLOSE_WRITE ? 0 : now_us);
    }
}

static bool take_event(const struct watch_event *event, void *context)
{
    struct change_hub *hub = context;
    struct changes *changes;

    if (event->directory) {
        int64_t now_us = change_hub_stamp(hub);

        note_event(event->directory->tree->owner, event->raw, event->path, now_us);
        count_event(event->directory, now_us);
    } else {
        TAILQ_FOREACH (changes, &hub->followed, link)
            changes_note_gap(changes, hub->drained_us);
    }
    return true;
}

void change_hub_drain(struct change_hub *hub)
{
    for (int i = 0; i < MAX_READS_PER_DRAIN; i++) {
        int64_t now_us = change_hub_stamp(hub);

        if (watch_table_read(&hub->table, take_event, hub) == 0) {
            hub->drained_us = now_us;
            return;
        }
    }
}

/* While events wait, the kernel merges those that repeat. */
void change_hub_rest(struct change_hub *hub)
{
    if (timer_is_running(hub->rest))
        return;
    watch_pause(hub->watch);
    timer_start(hub->rest, REST_MS);
}

static void on_events(void *context)
{
    change_hub_drain(context);
    change_hub_rest(context);
}

/* Busy workspaces take turns. */
static void on_rested(void *context)
{
    struct change_hub *hub = context;
    struct changes *changes = TAILQ_FIRST(&hub->followed);

    while (changes && !changes->is_busy)
        changes = TAILQ_NEXT(changes, link);
    if (!changes) {
        watch_resume(hub->watch);
        return;
    }
    TAILQ_REMOVE(&hub->followed, changes, link);
    TAILQ_INSERT_TAIL(&hub->followed, changes, link);
    change_scan_run(changes, clock_wall_us() + CHANGES_SLICE_US);
    change_hub_drain(hub);
    timer_start(hub->rest, BUSY_REST_MS);
}

struct change_hub *change_hub_new(struct event_base *loop, struct error *err)
{
    struct change_hub *hub = alloc_zeroed(sizeof(*hub));

    if (!watch_table_open(&hub->table, IN_CLOSE_WRITE, err)) {
        free(hub);
        return NULL;
    }
    hub->loop = loop;
    hub->watch = watch_readable(loop, hub->table.fd, on_events, hub);
    hub->rest = timer_new(loop, on_rested, hub);
    hub->drained_us = change_hub_stamp(hub);
    TAILQ_INIT(&hub->followed);
    return hub;
}

void change_hub_free(struct change_hub *hub)
{
    if (!hub)
        return;
    watch_free(hub->watch);
    timer_free(hub->rest);
    watch_table_close(&hub->table);
    free(hub);
}
