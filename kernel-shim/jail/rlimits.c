#include "kernel-shim/jail/rlimits.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kernel-shim/confine/privileges.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

enum {
    /* One that forks during a pass may hand on its old limit, so passes go on until one changes
     * nothing. */
    MAX_PASSES = 16,
    TEXT_BYTES = 4096,
};

/* Returns whether that changed anything. */
static bool set_soft(pid_t pid, int resource, int64_t value)
{
    struct rlimit limit;

    if (value == 0 || prlimit(pid, (__rlimit_resource_t)resource, NULL, &limit) < 0 ||
        limit.rlim_cur == MIN((rlim_t)value, limit.rlim_max))
        return false;
    limit.rlim_cur = MIN((rlim_t)value, limit.rlim_max);
    return prlimit(pid, (__rlimit_resource_t)resource, &limit, NULL) == 0;
}

static bool is_held_to(pid_t pid, int resource, int64_t value, struct error *err)
{
    struct rlimit limit;

    return value == 0 ||
           (prlimit(pid, (__rlimit_resource_t)resource, NULL, &limit) == 0 &&
            limit.rlim_cur == MIN((rlim_t)value, limit.rlim_max)) ||
           error_errno(err, "set a resource limit");
}

static bool take(int resource, int64_t value, int64_t ceiling, struct error *err)
{
    if (value == 0)
        return true;
    if (!privileges_limit(resource, (uint64_t)MAX(value, ceiling), err))
        return false;
    set_soft(0, resource, value);
    return is_held_to(0, resource, value, err);
}

bool rlimits_take(const struct jail_limits *limits, struct error *err)
{
    return take(RLIMIT_FSIZE, limits->file_bytes, limits->most_file_bytes, err) &&
           take(RLIMIT_NPROC, limits->processes, limits->most_processes, err) &&
           privileges_limit(RLIMIT_NOFILE, (uint64_t)limits->open_files, err);
}

struct process {
    pid_t pid;
    pid_t parent;
    size_t level; /* how many PID namespaces it has a number in */
};

static const char *find_value(const char *text, const char *label)
{
    const char *line = strstr(text, label);

    return line ? line + strlen(label) : "";
}

static void read_text(int proc, const char *path, char text[TEXT_BYTES])
{
    AUTO_CLOSE int fd = openat(proc, path, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? 0 : read(fd, text, TEXT_BYTES - 1);
    text[MAX(len, 0)] = '\0';
}

/* Linux escapes a newline in a process's name. */
static struct process describe(int proc, pid_t pid)
{
    AUTO_FREE char *path = alloc_format("%d/status", pid);
    char status[TEXT_BYTES];

    read_text(proc, path, status);

    struct process process = {pid, (pid_t)strtol(find_value(status, "\nPPid:"), NULL, 10), 0};
    for (const char *at = find_value(status, "\nNSpid:"); *at && *at != '\n'; at++)
        process.level += *at == '\t';
    return process;
}

/* Within its PID namespace, every process descends from init. */
static bool is_in_jail(int proc, struct process process, struct process init)
{
    while (process.level == init.level && process.pid != init.pid)
        process = describe(proc, process.parent);
    return process.pid == init.pid;
}

static bool change(pid_t pid, const struct jail_limits *limits)
{
    bool has_changed = set_soft(pid, RLIMIT_FSIZE, limits->file_bytes);

    return set_soft(pid, RLIMIT_NPROC, limits->processes) || has_changed;
}

static bool change_all(int proc, DIR *listing, struct process init,
                       const struct jail_limits *limits)
{
    bool has_changed = false;

    rewinddir(listing);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        /* Another user's process is passed over without reading about it. */
        if (pid > 0 && prlimit(pid, RLIMIT_FSIZE, NULL, &(struct rlimit){0}) == 0 &&
            is_in_jail(proc, describe(proc, pid), init))
            has_changed |= change(pid, limits);
    }
    return has_changed;
}

/* What the host itself allows the gateway is no fault of the jail's. */
static bool has_room(pid_t init, int resource, int64_t value, struct error *err)
{
    struct rlimit own, theirs;

    if (getrlimit((__rlimit_resource_t)resource, &own) < 0 ||
        prlimit(init, (__rlimit_resource_t)resource, NULL, &theirs) < 0)
        return error_errno(err, "read the jail's resource limits");
    return theirs.rlim_max >= MIN((rlim_t)value, own.rlim_max) ||
           error_set(err, ERROR_CONFLICT,
                     "its jail was built under a lower ceiling; stop the session first");
}

bool rlimits_change(int proc, int init_pidfd, const struct jail_limits *limits, struct error *err)
{
    AUTO_FREE char *path = alloc_format("self/fdinfo/%d", init_pidfd);
    char info[TEXT_BYTES];

    read_text(proc, path, info);

    struct process init = describe(proc, (pid_t)strtol(find_value(info, "\nPid:"), NULL, 10));
    if (init.level == 0)
        return error_set(err, ERROR_CONFLICT, "the jail has ended");
    if (!has_room(init.pid, RLIMIT_FSIZE, limits->file_bytes, err) ||
        !has_room(init.pid, RLIMIT_NPROC, limits->processes, err))
        return false;
    change(init.pid, limits);
    if (!is_held_to(init.pid, RLIMIT_FSIZE, limits->file_bytes, err) ||
        !is_held_to(init.pid, RLIMIT_NPROC, limits->processes, err))
        return false;

    DIR *listing = fdopendir(openat(proc, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!listing)
        return error_errno(err, "list the processes");
    for (int pass = 0; pass < MAX_PASSES && change_all(proc, listing, init, limits);)
        pass++;
    closedir(listing);
    return true;
}
