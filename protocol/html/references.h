#pragma once

#include "protocol/base/buffer.h"

/* Appends `text` with its character references decoded: those by number, and those by one of
 * HTML 4's names or "apos". Any other stays as it is written. */
void html_decode(struct bytes text, struct buffer *out);
