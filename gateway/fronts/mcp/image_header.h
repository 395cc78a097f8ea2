#pragma once

#include <stdint.h>

#include "protocol/base/bytes.h"

struct image_header {
    const char *type; /* static */
    uint32_t width;
    uint32_t height;
};

/* Reads the size that a PNG or JPEG file states, and none of its pixels. Fails for any other
 * format, and for a file that lacks its format's ending. */
bool image_header_read(struct bytes file, struct image_header *header);
