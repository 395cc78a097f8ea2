#include "kernel-shim/guest/cgroup.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "kernel-shim/init/packets.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/base/members.h"

#define SESSION CGROUP_MOUNT "/session"

enum {
    RECENT_MS = 3000
};

bool guest_cgroup_create(struct error *err)
{
    return file_write(CGROUP_MOUNT "/cgroup.subtree_control", "+memory +pids", err) &&
           file_make_directories(SESSION, 0755, err);
}

bool guest_cgroup_join(struct error *err)
{
    return file_write(SESSION "/cgroup.procs", "0", err);
}

static bool set(const char *path, int64_t value, struct error *err)
{
    AUTO_FREE char *text = value > 0 ? alloc_format("%" PRId64, value) : alloc_string("max");

    return file_write(path, text, err);
}

static void limit_files(struct bytes limits)
{
    int64_t bytes = packets_integer(limits, "file_bytes");
    int64_t most_bytes = MAX(bytes, packets_integer(limits, "most_file_bytes"));
    AUTO_BUFFER struct buffer text = {0};
    AUTO_STRINGS struct string_list pids = {0};

    if (bytes > 0 && file_read(SESSION "/cgroup.procs", MIB, &text, &(struct error){0}))
        string_list_split(&pids, buffer_bytes(&text).data, '\n');
    for (size_t i = 0; i < pids.count; i++)
        prlimit((pid_t)strtol(pids.items[i], NULL, 10), RLIMIT_FSIZE,
                &(struct rlimit){(rlim_t)bytes, (rlim_t)most_bytes}, NULL);
}

bool guest_cgroup_limit(struct bytes limits, struct error *err)
{
    limit_files(limits);
    return set(SESSION "/memory.max", packets_integer(limits, "memory_bytes"), err) &&
           set(SESSION "/pids.max", packets_integer(limits, "processes"), err);
}

static int64_t read_count(const char *path, const char *label)
{
    AUTO_BUFFER struct buffer text = {0};

    file_read(path, KIB, &text, &(struct error){0});

    const char *line = strstr(buffer_bytes(&text).data, label);
    return line ? strtoll(line + strlen(label), NULL, 10) : 0;
}

static struct guest_cgroup_counts read_counts(void)
{
    return (struct guest_cgroup_counts){read_count(SESSION "/memory.events", "oom_kill "),
                                        read_count(SESSION "/pids.events", "max ")};
}

void guest_cgroup_explain(struct guest_cgroup *cgroup, struct buffer *event)
{
    struct guest_cgroup_counts now = read_counts();

    MEMBERS_ADD(event, MEMBER_INT("memory_kills", now.memory_kills - cgroup->told.memory_kills),
                MEMBER_INT("refused_forks", now.refused_forks - cgroup->told.refused_forks));
    cgroup->told = cgroup->aging = now;
}

void guest_cgroup_age(struct guest_cgroup *cgroup)
{
    if (clock_now_ms() - cgroup->aged_ms < RECENT_MS)
        return;
    cgroup->told = cgroup->aging;
    cgroup->aging = read_counts();
    cgroup->aged_ms = clock_now_ms();
}
