#include "protocol/base/id_index.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"

enum {
    FIRST_BUCKETS = 16
};

static struct id_bucket *bucket_of(const struct id_index *index, const char *id)
{
    return &index->buckets[hash_bytes(bytes_of(id)) % index->bucket_count];
}

static void grow(struct id_index *index)
{
    struct id_index old = *index;

    index->bucket_count = old.bucket_count > 0 ? 2 * old.bucket_count : FIRST_BUCKETS;
    index->buckets = alloc_zeroed(index->bucket_count * sizeof(*index->buckets));
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct id_entry *entry; (entry = LIST_FIRST(&old.buckets[i]));) {
            struct id_bucket *bucket = bucket_of(index, entry->id);

            LIST_REMOVE(entry, link);
            LIST_INSERT_HEAD(bucket, entry, link);
        }
    }
    free(old.buckets);
}

void id_index_add(struct id_index *index, struct id_entry *entry, const char *id, void *item)
{
    if (index->count++ >= index->bucket_count)
        grow(index);

    struct id_bucket *bucket = bucket_of(index, id);
    *entry = (struct id_entry){.id = id, .item = item};
    LIST_INSERT_HEAD(bucket, entry, link);
}

void id_index_remove(struct id_index *index, struct id_entry *entry)
{
    LIST_REMOVE(entry, link);
    if (--index->count > 0)
        return;
    free(index->buckets);
    *index = (struct id_index){0};
}

void *id_index_find(const struct id_index *index, const char *id)
{
    const struct id_entry *entry = index->count > 0 ? LIST_FIRST(bucket_of(index, id)) : NULL;

    while (entry && strcmp(entry->id, id) != 0)
        entry = LIST_NEXT(entry, link);
    return entry ? entry->item : NULL;
}
