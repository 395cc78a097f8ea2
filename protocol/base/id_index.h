#pragma once

#include <stddef.h>
#include <sys/queue.h>

/* Finds things by id in constant time. Its hash is no secret, so the ids that go in must be of our
 * own making. It starts as {0}, and holds no memory while it is empty. */
struct id_index {
    LIST_HEAD(id_bucket, id_entry) * buckets;
    size_t bucket_count;
    size_t count;
};

/* Lives in the thing. */
struct id_entry {
    const char *id;
    void *item;
    LIST_ENTRY(id_entry) link;
};

/* `id` is borrowed until the entry is removed. */
void id_index_add(struct id_index *index, struct id_entry *entry, const char *id, void *item);
void id_index_remove(struct id_index *index, struct id_entry *entry);

/* The item, or NULL. */
void *id_index_find(const struct id_index *index, const char *id);
