#pragma once

#include <sys/param.h>
#include <sys/stat.h>

#include "protocol/base/clock.h"
#include "sessions/workspace/changes.h"
#include "sessions/workspace/journal.h"
#include "sessions/workspace/watch_table.h"

/* What the three files behind changes.h share. Each directory has a watch, whose events
 * change_hub.c puts into a journal. Where events cannot tell the story, change_scan.c visits the
 * directory: it is watched, and then read. Visits proceed in slices between other work, and whoever
 * asks changes.c a question waits for those that are left.
 *
 * All that has changed in an overlay is in its upper folder, so a survey reads only that. The other
 * directories get their watches from visits for which nobody waits, and there is a gap until then.
 */

enum {
    CHANGES_SLICE_US = 250
};

enum purpose {
    VISIT_SURVEY,  /* find what changed since the visit's time, here and below */
    VISIT_ARRIVAL, /* the directory appeared at that time, so all that is in it counts */
    VISIT_RETURN,  /* this directory alone has not been watched since that time */
    VISIT_CHECK,   /* an arrival, unless the directory is already watched under this path */
    VISIT_WATCH,   /* only watch it, and those below */
};

struct visit_queue {
    STAILQ_HEAD(, visit) items;
    size_t count;
};

struct changes {
    TAILQ_ENTRY(changes) link;
    struct change_hub *hub;
    size_t references;
    int root_fd;
    struct stat identity;
    struct journal journal;

    struct watched_tree tree;
    struct visit_queue visits;
    struct visit_queue watchings; /* those that are VISIT_WATCH */
    int upper_fd;                 /* -1 unless it is an overlay */
    bool lacks_watches;           /* for some directory that no survey may reach */
    bool is_busy;                 /* its visits should not wait for a question */
    int64_t gap_since_us;         /* changes may have gone unseen since then; 0 if none did */
    int64_t missed_us;            /* when something last went unseen that no visit would find */
    int64_t begun_us;
    int64_t asked_us; /* while the `done` of a wait runs, when that wait began; otherwise 0 */
};

struct change_hub {
    struct event_base *loop;
    struct watch_table table;
    struct watch *watch;
    struct timer *rest;
    TAILQ_HEAD(, changes) followed;
    int64_t latest_us;
    int64_t drained_us;
};

/* The time, made to rise with each call. */
static inline int64_t change_hub_stamp(struct change_hub *hub)
{
    int64_t now_us = clock_wall_us();

    return hub->latest_us = MAX(hub->latest_us + 1, now_us);
}

/* Takes in the events that wait. */
void change_hub_drain(struct change_hub *hub);

/* Leaves events unread for a moment, and then goes on with the visits of busy workspaces. */
void change_hub_rest(struct change_hub *hub);

/* Changes may have gone unseen since that time, until a survey has looked for them. */
void changes_note_gap(struct changes *changes, int64_t since_us);

/* As journal_note, for a path of any length. */
void changes_note_file(struct changes *changes, const char *path, int64_t now_us,
                       int64_t written_us);

/* Each queues a visit. The second leaves out caches, and paths that are too long. */
void change_scan_plan(struct changes *changes, const char *path, enum purpose purpose,
                      int64_t time_us);
void change_scan_plan_directory(struct changes *changes, const char *path, enum purpose purpose,
                                int64_t time_us);

/* Works through the queued visits, until that time on the wall clock. */
void change_scan_run(struct changes *changes, int64_t deadline_us);
void change_scan_clear(struct changes *changes);
