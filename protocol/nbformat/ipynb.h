#pragma once

#include <stdint.h>

#include "protocol/nbformat/cell.h"

#define IPYNB_MAX_BYTES (64 * MIB)

enum {
    IPYNB_MAX_CELLS = 50000
};

/* A notebook in memory. Starts as {0}. Nothing here touches shared state, so it suits any thread.
 */
struct ipynb {
    struct buffer metadata; /* see metadata.h; may be empty */
    struct cell *cells;
    size_t count;
    size_t capacity;
};

void ipynb_clear(struct ipynb *notebook);
#define AUTO_IPYNB CLEANUP(ipynb_clear)

/* An ERROR_TOO_LARGE past IPYNB_MAX_BYTES. */
bool ipynb_check_size(uint64_t file_bytes, struct error *err);

/* Reads a file of nbformat 3 or 4 into an empty notebook; docs/notebooks.md lists what is mended.
 * Cells without an id of their own get one that depends only on the file. Fails with ERROR_INVALID
 * or ERROR_TOO_LARGE, naming the cause and the cell, and leaves the notebook empty. */
bool ipynb_read(struct bytes file, struct ipynb *notebook, struct error *err);

/* Inserts an empty code cell with a random id at `index`, which is at most `count`. Pointers to
 * other cells become invalid. */
struct cell *ipynb_insert(struct ipynb *notebook, size_t index);

/* Appends a file of nbformat 4.5, laid out as Jupyter lays it out. */
void ipynb_write(const struct ipynb *notebook, struct buffer *out);

/* The same in pieces: each cell in turn, and then the end. */
void ipynb_write_cell(const struct cell *cell, size_t index, struct buffer *out);
void ipynb_write_end(struct bytes metadata, size_t cell_count, struct buffer *out);
