#include "sessions/session/sleep/room.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "sessions/session/admission.h"
#include "sessions/session/private.h"

#define REASON "it was idle for too long (idle_s), and its room was needed"

enum {
    SHORT_MEMORY_PERCENT = 10
};

static int64_t kilobytes_of(const char *meminfo, const char *label)
{
    const char *line = strstr(meminfo, label);

    return line ? strtoll(line + strlen(label), NULL, 10) : 0;
}

/* The default caps allow far more sessions than most machines have the memory for. */
static bool memory_is_short(void)
{
    AUTO_BUFFER struct buffer text = {0};

    return file_read("/proc/meminfo", 64 * KIB, &text, &(struct error){0}) &&
           kilobytes_of(buffer_bytes(&text).data, "MemAvailable:") * 100 <
               kilobytes_of(buffer_bytes(&text).data, "MemTotal:") * SHORT_MEMORY_PERCENT;
}

void session_overstay(struct session *session, const struct error *why)
{
    if (session->manager->is_draining || memory_is_short()) {
        session_sleep(session, SLEEP_FORCED, REASON);
        return;
    }
    if (!session->is_overstaying)
        log_info(session_id(session), "idle, but kept while there is room: %s", why->message);
    session->is_overstaying = session->manager->may_have_overstayers = true;
    session_watch_idleness(session);
}

void room_make(struct manager *manager)
{
    if (!manager->may_have_overstayers)
        return;

    bool needs_memory = memory_is_short();
    manager->may_have_overstayers = false;
    for (struct session *each = NULL; (each = manager_next_session(manager, each));) {
        if (!each->is_overstaying || each->is_making_room || session_is_ending(each))
            continue;
        each->is_making_room =
            needs_memory || manager->is_draining || admission_is_exceeded(manager, each->owner);
        needs_memory = false; /* one for each session that starts */
        if (each->is_making_room)
            session_sleep(each, SLEEP_FORCED, REASON);
        else
            manager->may_have_overstayers = true;
    }
}

static bool share_a_gpu(const struct gpu_policy *one, const struct gpu_policy *other)
{
    const char *node;
    json_t *device;

    json_object_foreach (one->devices, node, device) {
        if (json_object_get(other->devices, node))
            return true;
    }
    return false;
}

void room_free_gpus(struct manager *manager, const struct profile *profile)
{
    size_t freed = 0;

    for (struct session *each = NULL;
         freed < profile->gpus.count && (each = manager_next_session(manager, each));) {
        if (!(each->is_overstaying || each->is_making_room) ||
            !share_a_gpu(&profile->gpus, &each->profile->gpus))
            continue;
        freed += each->profile->gpus.count;
        if (session_is_ending(each))
            continue;
        each->is_making_room = true;
        session_sleep(each, SLEEP_FORCED, REASON);
    }
}
