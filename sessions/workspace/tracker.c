/* An event names the path through which a file was written, and not its other names. So the tracker
 * gives up wherever a hard link could have come and gone: when a new name is removed, and when a
 * directory, which has no watch, is made. */

#include "sessions/workspace/tracker.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "sessions/workspace/beneath.h"

enum {
    MAX_INSTANCES = 16,
    MAX_WATCHES = 1 << 16, /* in a gateway; also the highest number that a tracker's may have */
    MAX_READS = 256,       /* more than Linux's usual queue takes */
    EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE,
};

struct tracker {
    struct tracker_budget *budget;
    int fd;
    bool is_lost;
    char **paths; /* by the number of the watch, less one */
    int count;
};

void tracker_budget_init(struct tracker_budget *budget)
{
    AUTO_BUFFER struct buffer text = {0};
    long allowed =
        file_read("/proc/sys/fs/inotify/max_user_watches", KIB, &text, &(struct error){0})
            ? strtol(buffer_bytes(&text).data, NULL, 10)
            : 0;

    budget->instances = MAX_INSTANCES;
    budget->watches = (int)MIN(allowed / 4, MAX_WATCHES);
}

static bool spend(atomic_int *left)
{
    if (--*left >= 0)
        return true;
    ++*left;
    return false;
}

struct tracker *tracker_new(struct tracker_budget *budget)
{
    if (!spend(&budget->instances))
        return NULL;

    struct tracker *tracker = alloc_zeroed(sizeof(*tracker));
    *tracker = (struct tracker){.budget = budget, .fd = -1, .is_lost = true};
    return tracker;
}

static void shut(struct tracker *tracker)
{
    tracker->budget->watches += tracker->count;
    while (tracker->count > 0)
        free(tracker->paths[--tracker->count]);
    free(TAKE(tracker->paths));
    fd_close(&tracker->fd);
    tracker->is_lost = true;
}

void tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    shut(tracker);
    tracker->budget->instances++;
    free(tracker);
}

void tracker_lose(struct tracker *tracker)
{
    if (tracker)
        tracker->is_lost = true;
}

static bool take_event(const struct tracker *tracker, const struct inotify_event *event,
                       json_t *changed, json_t *arrived)
{
    if (event->len == 0 || (event->mask & IN_ISDIR) || event->wd < 1 || event->wd > tracker->count)
        return false;

    AUTO_FREE char *path = alloc_format("%s/%s", tracker->paths[event->wd - 1], event->name);
    bool is_new = json_object_get(arrived, path) != NULL;

    if (is_new && (event->mask & (IN_DELETE | IN_MOVED_TO)))
        return false;
    if (event->mask & (IN_CREATE | IN_MOVED_TO))
        json_object_set_new_nocheck(arrived, path, json_true());
    if (event->mask & IN_MOVED_FROM)
        json_object_del(arrived, path);
    json_object_set_new_nocheck(changed, path,
                                json_boolean(is_new && (event->mask & IN_MOVED_FROM)));
    return true;
}

/* With no `changed`, it only empties the queue. */
static bool read_events(const struct tracker *tracker, json_t *changed)
{
    _Alignas(struct inotify_event) char events[32 * KIB];
    AUTO_JSON json_t *arrived = json_object();

    for (int i = 0; i < MAX_READS; i++) {
        ssize_t len = read(tracker->fd, events, sizeof(events));

        if (len <= 0)
            return len < 0 && errno == EAGAIN;
        for (size_t at = 0; changed && at < (size_t)len;) {
            const struct inotify_event *event = (const struct inotify_event *)(events + at);

            if (!take_event(tracker, event, changed, arrived))
                return false;
            at += sizeof(*event) + event->len;
        }
    }
    return false;
}

/* Closing an instance takes milliseconds, so it is kept, with the watches that it has. */
void tracker_begin(struct tracker *tracker)
{
    if (!tracker)
        return;
    if (tracker->fd < 0)
        tracker->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    tracker->is_lost = tracker->fd < 0 || !read_events(tracker, NULL);
}

void tracker_watch(struct tracker *tracker, int fd, const char *path)
{
    if (tracker->is_lost)
        return;

    int number = inotify_add_watch(tracker->fd, beneath_name_of(fd).text, EVENTS | IN_ONLYDIR);
    if (number == tracker->count + 1 && spend(&tracker->budget->watches)) {
        tracker->paths = alloc_resize(tracker->paths, (size_t)number, sizeof(char *));
        tracker->paths[tracker->count++] = NULL;
    }
    if (number >= 1 && number <= tracker->count)
        alloc_replace(&tracker->paths[number - 1], path);
    else
        shut(tracker);
}

json_t *tracker_take(struct tracker *tracker)
{
    AUTO_JSON json_t *changed = json_object();

    if (!tracker)
        return NULL;
    tracker->is_lost = tracker->is_lost || !read_events(tracker, changed);
    return tracker->is_lost ? NULL : TAKE(changed);
}
