#pragma once

#include <event2/buffer.h>
#include <stdbool.h>
#include <stdint.h>

#include "protocol/base/bytes.h"

/* Output that a peer has yet to take, in a file that has no name. One large piece, such as an
 * image, then costs no memory for as long as the peer stalls. */
struct overflow;

struct overflow_place {
    const char *directory; /* borrowed; NULL if there is to be no overflow */
    int64_t reserve_bytes; /* of its disk, to leave free */
};

/* NULL if no file can be made there. Borrows `place`. */
struct overflow *overflow_new(const struct overflow_place *place);
void overflow_free(struct overflow *overflow);

/* What has been written and not read. Accepts NULL. */
size_t overflow_bytes(const struct overflow *overflow);

/* Takes all of them, or fails and takes none. */
bool overflow_write(struct overflow *overflow, struct bytes bytes);

/* Moves up to `max_bytes` to `out`. After a failure it is empty. */
bool overflow_read(struct overflow *overflow, size_t max_bytes, struct evbuffer *out);
