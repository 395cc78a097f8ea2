#include "sessions/workspace/changes_state.h"

#include <fcntl.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/timer.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/file_clock.h"

enum {
    CATCH_UP_US = 2000 /* for a question that does not wait */
};

struct changes_wait {
    struct changes *changes;
    struct timer *timer;
    int64_t asked_us;
    int64_t deadline_ms;
    void (*done)(void *context);
    void *context;
};

static bool had_gap(const struct changes *changes, int64_t time_us)
{
    return changes->gap_since_us != 0 && changes->gap_since_us <= time_us;
}

/* Whether all that happened before that time has been looked for. */
static bool is_caught_up(const struct changes *changes, int64_t time_us)
{
    return changes->visits.count == 0 && !had_gap(changes, time_us);
}

/* A survey waits for earlier visits, or surveys would pile up where each takes several calls. */
static void catch_up(struct changes *changes, int64_t asked_us, int64_t budget_us)
{
    int64_t deadline_us = clock_wall_us() + budget_us;

    change_scan_run(changes, deadline_us);
    if (had_gap(changes, asked_us) && changes->visits.count == 0) {
        change_scan_plan(changes, "", VISIT_SURVEY, changes->gap_since_us);
        changes->gap_since_us = changes->watchings.count > 0 || changes->lacks_watches
                                    ? change_hub_stamp(changes->hub)
                                    : 0;
        change_scan_run(changes, deadline_us);
    }
    if (changes->is_busy)
        change_hub_rest(changes->hub);
}

struct changes *changes_new(struct change_hub *hub, int workspace_fd)
{
    struct stat identity = {0};
    struct changes *changes;

    fstat(workspace_fd, &identity);
    TAILQ_FOREACH (changes, &hub->followed, link) {
        if (changes->identity.st_dev == identity.st_dev &&
            changes->identity.st_ino == identity.st_ino) {
            changes->references++;
            return changes;
        }
    }
    changes = alloc_zeroed(sizeof(*changes));
    *changes = (struct changes){.hub = hub, .references = 1, .identity = identity, .is_busy = true};
    changes->root_fd = beneath_open(workspace_fd, "", O_PATH | O_DIRECTORY);
    changes->tree = (struct watched_tree){.table = &hub->table, .owner = changes};
    journal_init(&changes->journal);
    STAILQ_INIT(&changes->visits.items);
    STAILQ_INIT(&changes->watchings.items);
    changes->upper_fd = -1;
    TAILQ_INSERT_TAIL(&hub->followed, changes, link);
    changes->begun_us = change_hub_stamp(hub);
    change_scan_plan(changes, "", VISIT_SURVEY, changes->begun_us);
    change_hub_rest(hub);
    return changes;
}

void changes_use_upper(struct changes *changes, const char *upper)
{
    if (changes->upper_fd < 0)
        changes->upper_fd = open(upper, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void changes_free(struct changes *changes)
{
    if (!changes || --changes->references > 0)
        return;
    change_scan_clear(changes);
    watched_tree_remove(&changes->tree, "");
    journal_clear(&changes->journal);
    TAILQ_REMOVE(&changes->hub->followed, changes, link);
    fd_close(&changes->root_fd);
    fd_close(&changes->upper_fd);
    free(changes);
}

struct changes_mark changes_mark(struct changes *changes)
{
    change_hub_drain(changes->hub);
    if (changes->is_busy)
        catch_up(changes, 0, CHANGES_SLICE_US);

    /* What has not been looked for by now will be judged by its own time. */
    int64_t at_us = change_hub_stamp(changes->hub);
    return (struct changes_mark){at_us, is_caught_up(changes, at_us) ? file_clock_read_us()
                                                                     : file_clock_advance_us()};
}

bool changes_since(struct changes *changes, struct changes_mark mark, struct string_list *paths)
{
    int64_t asked_us = changes->asked_us;

    if (asked_us == 0) {
        change_hub_drain(changes->hub);
        asked_us = change_hub_stamp(changes->hub);
        catch_up(changes, asked_us, CATCH_UP_US);
    }
    return journal_since(&changes->journal, changes->root_fd, mark, CHANGES_MAX_PATHS, paths) &&
           is_caught_up(changes, asked_us) && changes->missed_us <= mark.at_us;
}

static void on_slice(void *context)
{
    struct changes_wait *wait = context;
    struct changes *changes = wait->changes;

    catch_up(changes, wait->asked_us, CHANGES_SLICE_US);
    if (!is_caught_up(changes, wait->asked_us) && clock_now_ms() < wait->deadline_ms) {
        timer_start(wait->timer, 0);
        return;
    }
    changes->asked_us = wait->asked_us;
    wait->done(wait->context);
    changes->asked_us = 0;
    changes_wait_cancel(wait);
}

struct changes_wait *changes_await(struct changes *changes, void (*done)(void *context),
                                   void *context)
{
    change_hub_drain(changes->hub);

    int64_t asked_us = change_hub_stamp(changes->hub);
    if (is_caught_up(changes, asked_us))
        return NULL;

    struct changes_wait *wait = alloc_zeroed(sizeof(*wait));
    *wait = (struct changes_wait){.changes = changes,
                                  .timer = timer_new(changes->hub->loop, on_slice, wait),
                                  .asked_us = asked_us,
                                  .deadline_ms = clock_now_ms() + CHANGES_PATIENCE_MS,
                                  .done = done,
                                  .context = context};
    changes->references++;
    timer_start(wait->timer, 0);
    return wait;
}

void changes_wait_cancel(struct changes_wait *wait)
{
    if (!wait)
        return;
    timer_free(wait->timer);
    changes_free(wait->changes);
    free(wait);
}
