#pragma once

#include <stdbool.h>

/* Starts a process that makes a FIFO at `path`, and copies from it to `socket`, or the other way if
 * it `is_inward`. That serves a program that can open a file but cannot take a descriptor. The
 * FIFO is open by the time that it appears, and goes when either end has. */
void relay_start(const char *path, int socket, bool is_inward);
