#include "sessions/sandbox/mark.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/base/fd.h"
#include "sessions/sandbox/limits/counter.h"
#include "sessions/sandbox/limits/proc_scan.h"

struct mark mark_of(int pidfd)
{
    pid_t pid;
    AUTO_CLOSE int process = pidfd < 0 ? -1 : proc_scan_open(pidfd, &pid);
    int64_t started = process < 0 ? 0 : proc_scan_start_time(process);

    return started > 0 ? (struct mark){pid, started} : (struct mark){0};
}

int mark_open(struct mark mark)
{
    errno = ESRCH;

    AUTO_CLOSE int pidfd = mark.pid > 0 ? (int)syscall(SYS_pidfd_open, (pid_t)mark.pid, 0) : -1;
    if (pidfd < 0)
        return -1;
    if (mark_of(pidfd).started == mark.started)
        return fd_take(&pidfd);
    errno = ESRCH;
    return -1;
}

json_t *mark_to_json(struct mark mark)
{
    return mark.pid > 0 ? json_pack("[II]", (json_int_t)mark.pid, (json_int_t)mark.started) : NULL;
}

struct mark mark_from_json(const json_t *json)
{
    return (struct mark){json_integer_value(json_array_get(json, 0)),
                         json_integer_value(json_array_get(json, 1))};
}

struct uuid mark_boot(void)
{
    struct counters id;
    struct uuid boot = {""};

    counters_read(&id, AT_FDCWD, "/proc/sys/kernel/random/boot_id");
    memcpy(boot.text, id.text, strnlen(id.text, sizeof(boot.text) - 1));
    return boot;
}
