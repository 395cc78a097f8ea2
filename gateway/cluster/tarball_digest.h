#pragma once

#include "protocol/base/bytes.h"

/* A tarball's SHA-256. It travels in a question, whose proof then vouches for the tarball. Starts
 * as {0}. */
struct tarball_digest {
    struct evp_md_ctx_st *state;
    char text[65]; /* once it has ended */
};

void tarball_digest_add(struct tarball_digest *digest, struct bytes bytes);

/* Frees the state. Adding more starts another. */
void tarball_digest_end(struct tarball_digest *digest);
