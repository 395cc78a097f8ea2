#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Reads, off the loop, the figures that move when something in a session's jail is working. */
struct work_probe;
struct limiter;

struct work_signs {
    int64_t cpu_us;
    int64_t resting_us_per_ms; /* of that, what a guest's machine uses by itself */
    int64_t written_bytes;     /* by the processes that are alive, to any disk */
    pid_t last_pid;
    int64_t file_changed_us; /* the latest in the workspace, by the wall clock; 0 if not read */
};

/* `done` runs from the loop, and the probe is then gone. `reads_files` costs a walk. */
struct work_probe *work_probe_start(struct limiter *limiter, bool reads_files,
                                    void (*done)(const struct work_signs *signs, void *context),
                                    void *context);

/* Accepts NULL. */
void work_probe_cancel(struct work_probe *probe);
