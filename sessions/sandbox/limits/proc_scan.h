#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What the processes of a jail use, going by the jail's own /proc. `init` is the directory of the
 * jail's init in the host's /proc, and a jail that has ended has no processes. Those of forks,
 * whose jails nest in it, are left out. A process may hold up whoever reads about it, so
 * proc_scan_* belongs on a worker unless it says otherwise. */

/* Opens a process's directory in /proc, which never comes to mean another process. Does not block.
 * Returns -1 if the process has ended. */
int proc_scan_open(int pidfd, pid_t *pid);

/* Whether this gateway may look into the jail. Does not block. */
bool proc_scan_is_possible(int init);

/* In clock ticks since the boot, or 0. Does not block. */
int64_t proc_scan_start_time(int process);

struct proc_scan_load {
    int64_t cpu_us; /* with that of the children that have been waited for */
    int64_t tasks;
    pid_t last_pid; /* the highest, as the jail numbers it; only from proc_scan_load */
};

/* From the text of /proc/PID/stat. Does not block. */
struct proc_scan_load proc_scan_parse_load(const char *stat);

struct proc_scan_load proc_scan_load_of(int process);
struct proc_scan_load proc_scan_load(int init);

struct proc_scan_memory {
    int64_t bytes;
    pid_t largest; /* as the jail numbers it; 0 if only init is left */
};

/* Resident or swapped, with /tmp and /dev/shm but without the file cache. Pages that processes
 * share count for each of them, unless the sum would pass `exact_above`. */
struct proc_scan_memory proc_scan_memory(int init, int64_t exact_above);

/* What its files in memory take: /tmp, /dev/shm and its root. */
int64_t proc_scan_scratch_bytes(int init);

struct proc_scan_files {
    int64_t unlinked_bytes; /* of files on `device` that are open but have no name */
    int64_t written_bytes;  /* ever, to any disk */
    bool is_partial;        /* a process hides its descriptors, or has too many */
};

struct proc_scan_files proc_scan_files(int init, dev_t device);

/* Processes that were stopped. Starts as {0}. */
struct proc_scan_stopped {
    pid_t *pids;
    size_t count;
};

/* Each spares init. Stopping passes over those that are stopped already. */
void proc_scan_stop(int init, struct proc_scan_stopped *stopped);
void proc_scan_continue(int init, struct proc_scan_stopped *stopped);

/* Adds those that are stopped, whoever stopped them. */
void proc_scan_find_stopped(int init, struct proc_scan_stopped *stopped);

void proc_scan_move(struct proc_scan_stopped *from, struct proc_scan_stopped *to);

/* Whether all are in the same cgroups as init. Does not block. */
bool proc_scan_shares_cgroups(int init);

/* Kills init instead if the jail cannot be looked into. */
void proc_scan_kill_all(int init);

/* Does not block. */
bool proc_scan_signal(int init, pid_t pid, int signal);

/* Whether a process has a file mapped shared and writable, or cannot be read. Those that are only
 * in memory do not count. */
bool proc_scan_finds_mapped_files(int init);
