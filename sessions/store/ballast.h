#pragma once

#include <stdbool.h>

/* A file beside the store that holds a little of the disk. Deleting a session takes a write, so
 * without it a disk that is full could never be cleared through the API. */

/* Makes the file, unless the disk is too full. Returns whether there is room beside it as well. */
bool ballast_take(const char *path);

void ballast_drop(const char *path);
