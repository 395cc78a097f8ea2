#pragma once

#include "protocol/base/buffer.h"

/* Respells the parts of an nbformat 3 file as version 4 spells them. Each takes raw JSON and
 * appends an object. Faults pass through, for the reader of version 4 to name. */

void version3_upgrade_metadata(struct bytes metadata, struct buffer *out);

/* `cell` must be an object. */
void version3_upgrade_cell(struct bytes cell, struct buffer *out);
