#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* Takes a multipart/form-data body apart as it arrives. It holds no more than one part's headers
 * beyond what it was last fed. */
struct multipart;

enum {
    MULTIPART_MAX_HEADER_BYTES = 16 * 1024
};

enum part_step {
    PART_BEGINS, /* with its file's name, or no bytes if it has none */
    PART_DATA,   /* with some bytes */
    PART_ENDS,
    PARTS_OVER,   /* and so is every later step */
    PARTS_HUNGRY, /* it must be fed */
    PARTS_FAILED,
};

/* Takes the boundary from `content_type`. */
struct multipart *multipart_new(const char *content_type, struct error *err);
void multipart_free(struct multipart *multipart);

void multipart_feed(struct multipart *multipart, struct bytes input);

/* `*bytes` last until the next call of either function. Fields other than "file" are passed over.
 */
enum part_step multipart_next(struct multipart *multipart, struct bytes *bytes, struct error *err);
