#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* What glibc and Linux keep for the calling thread, which a bare clone() leaves as it was. */

/* Where glibc keeps the thread's number, or NULL if that cannot be told. */
pid_t *own_thread_find_tid_field(void);

/* Registers the area for restartable sequences of the thread whose pointer is `storage`. */
void own_thread_register_rseq(void *storage);
