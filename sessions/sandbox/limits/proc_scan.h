#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What the processes of a jail use, going by the jail's own /proc. `init` is the directory of the
 * jail's init in the host's /proc, and a jail that has ended has no processes. Those of forks,
 * whose jails nest in it, are left out. A process may hold up whoever reads about it, so census_*
 * belongs on a worker unless it says otherwise. */

/* Opens a process's directory in /proc, which never comes to mean another process. Does not block.
 * Returns -1 if the process has ended. */
int census_open(int pidfd, pid_t *pid);

/* Whether this gateway may look into the jail. Does not block. */
bool census_is_possible(int init);

/* In clock ticks since the boot, or 0. Does not block. */
int64_t census_start_time(int process);

struct census_load {
    int64_t cpu_us; /* with that of the children that have been waited for */
    int64_t tasks;
    pid_t last_pid; /* the highest, as the jail numbers it; only from census_load */
};

/* From the text of /proc/PID/stat. Does not block. */
struct census_load census_parse_load(const char *stat);

struct census_load census_load_of(int process);
struct census_load census_load(int init);

struct census_memory {
    int64_t bytes;
    pid_t largest; /* as the jail numbers it; 0 if only init is left */
};

/* Resident or swapped, with /tmp and /dev/shm but without the file cache. Pages that processes
 * share count for each of them, unless the sum would pass `exact_above`. */
struct census_memory census_memory(int init, int64_t exact_above);

struct census_files {
    int64_t unlinked_bytes; /* of files on `device` that are open but have no name */
    int64_t written_bytes;  /* ever, to any disk */
    bool is_partial;        /* a process hides its descriptors, or has too many */
};

struct census_files census_files(int init, dev_t device);

/* Processes that were stopped. Starts as {0}. */
struct census_stopped {
    pid_t *pids;
    size_t count;
};

/* Each spares init. Stopping passes over those that are stopped already. */
void census_stop(int init, struct census_stopped *stopped);
void census_continue(int init, struct census_stopped *stopped);

/* Adds those that are stopped, whoever stopped them. */
void census_find_stopped(int init, struct census_stopped *stopped);

void census_move(struct census_stopped *from, struct census_stopped *to);

/* Whether all are in the same cgroups as init. Does not block. */
bool census_shares_cgroups(int init);

/* Kills init instead if the jail cannot be looked into. */
void census_kill_all(int init);

/* Does not block. */
bool census_signal(int init, pid_t pid, int signal);
