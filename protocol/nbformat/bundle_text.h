#pragma once

#include "protocol/base/buffer.h"

/* Chooses what a model is to read of a valid bundle (see bundle.h). Both functions take time linear
 * in its size, and may append escape codes. */

/* Appends the most telling of its formats, after "[image/png]" or the like if it has an image. */
void bundle_text_write(struct bytes bundle, struct buffer *out);

/* Appends its text/plain or, where that is absent or says nothing, what its other formats say.
 * Returns whether it was the text/plain. */
bool bundle_text_write_plain(struct bytes bundle, struct buffer *out);
