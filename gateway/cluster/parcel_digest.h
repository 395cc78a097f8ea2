#pragma once

#include "protocol/base/bytes.h"

/* A parcel's SHA-256. It travels in a question, whose proof then vouches for the parcel. Starts as
 * {0}. */
struct parcel_digest {
    struct evp_md_ctx_st *state;
    char text[65]; /* once it has ended */
};

void parcel_digest_add(struct parcel_digest *digest, struct bytes bytes);

/* Frees the state. Adding more starts another. */
void parcel_digest_end(struct parcel_digest *digest);
