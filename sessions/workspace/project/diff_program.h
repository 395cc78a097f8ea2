#pragma once

#include "protocol/base/buffer.h"

/* Appends what `diff -u` prints for two texts, which may be nothing, or cut short. It blocks.
 *
 * diff(1) has no environment, a few seconds and, under root, no privilege. A seccomp filter lets it
 * read files and write to its output: no socket, signal, new process or change to a file. */
void diff_program_run(struct bytes old, struct bytes new, struct buffer *output);
