#pragma once

#include "protocol/base/bytes.h"

/* Bytes with several owners. They do not change once shared. */
struct blob {
    size_t references;
    size_t len;
    char data[];
};

/* Not initialised. Returns NULL when memory runs out, so `len` may be as large as a peer says. */
struct blob *blob_new(size_t len);

/* For bytes that are known to be few. */
struct blob *blob_copy(struct bytes bytes);

struct blob *blob_retain(struct blob *blob);
void blob_release(struct blob *blob);

/* NULL counts as empty. */
struct bytes blob_bytes(const struct blob *blob);
