#pragma once

#include <stdint.h>

#include "protocol/base/bytes.h"

/* One line on standard error that says how far a run is. It shows only on a terminal. */
struct progress {
    bool is_shown;
    size_t done;
    size_t total;
    struct bytes doing; /* borrowed */
    int64_t since_ms;
    int64_t drawn_ms;
};

/* Begins a step. Only the first line of `doing` shows. */
void progress_begin(struct progress *progress, struct bytes doing);

/* Keeps the step's clock going. */
void progress_tick(struct progress *progress);

/* Takes the line away, so that something else can be printed. */
void progress_erase(struct progress *progress);
