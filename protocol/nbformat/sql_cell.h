#pragma once

#include "protocol/nbformat/cell.h"

/* In a file, a SQL cell is Python that needs only DuckDB, so that any Jupyter can run it.
 * metadata.cellblock.sql marks it, and holds its options as a string, which no tool rounds. */

/* If `cell` is SQL, fills empty buffers with the source and the metadata that it has in a file. */
bool sql_cell_export(const struct cell *cell, struct buffer *source, struct buffer *metadata);

/* Makes such a cell SQL again, with any edit to the SQL itself. One whose Python has been edited
 * stays Python. Any other cell is left alone. */
void sql_cell_import(struct cell *cell);
