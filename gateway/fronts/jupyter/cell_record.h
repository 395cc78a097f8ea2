#pragma once

#include "sessions/kernel/public.h"

/* Lets a client read back the cells that a kernel has run, after it has missed their messages. It
 * asks on the kernel's own socket, so an answer accounts for all that it sent before. */

/* A new reply, or NULL if `request` is for the kernel. */
struct message *cell_record_answer(struct kernel *kernel, const struct message *request);
