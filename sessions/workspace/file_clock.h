#pragma once

#include <stdint.h>

/* Files are stamped by a clock that moves once a tick. Each of these returns a time, in
 * microseconds since the epoch, before which no later write is stamped. */

int64_t file_clock_read_us(void);

/* From Linux 6.13, it first brings that clock up to the present, so that every earlier write has an
 * earlier stamp. */
int64_t file_clock_advance_us(void);
