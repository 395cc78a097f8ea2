#include "protocol/base/blob.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"

struct blob *blob_new(size_t len)
{
    struct blob *blob = malloc(sizeof(*blob) + len);

    if (blob)
        *blob = (struct blob){.references = 1, .len = len};
    return blob;
}

struct blob *blob_copy(struct bytes bytes)
{
    struct blob *blob = alloc_check(blob_new(bytes.len));

    if (bytes.len > 0)
        memcpy(blob->data, bytes.data, bytes.len);
    return blob;
}

struct blob *blob_retain(struct blob *blob)
{
    if (blob)
        blob->references++;
    return blob;
}

void blob_release(struct blob *blob)
{
    if (blob && --blob->references == 0)
        free(blob);
}

struct bytes blob_bytes(const struct blob *blob)
{
    return blob ? (struct bytes){blob->data, blob->len} : BYTES("");
}
