#pragma once

#include <stdint.h>

#include "protocol/base/bytes.h"

/* The line of the cell, from 1, at which an IPython traceback says that it stopped; 0 if it does
 * not say. `traceback` is a JSON list of strings. */
int64_t traceback_cell_line(struct bytes traceback);
