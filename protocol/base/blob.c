#include "protocol/base/blob.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "protocol/base/alloc.h"

#define HUGE_PAGE_BYTES (2 * MIB)

/* Faulting a large message in, 4 KiB at a time, costs more than copying it. */
static void prefer_huge_pages(char *data, size_t len)
{
    size_t skipped = -(uintptr_t)data % HUGE_PAGE_BYTES;

    madvise(data + skipped, (len - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
}

struct blob *blob_new(size_t len)
{
    struct blob *blob = malloc(sizeof(*blob) + len);

    if (blob && len >= 2 * HUGE_PAGE_BYTES)
        prefer_huge_pages(blob->data, len);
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
