#pragma once

#include <jansson.h>
#include <stdint.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* The results of builds, on disk. Several processes may share one cache:
 *
 *   ID/files/       what jails are shown, read-only. It never changes.
 *   ID/entry.json   its facts and size. The directory's time is that of its last use.
 *   requests/ID     a link to the entry that a recipe came to. Its time is when that was.
 *   trash/          entries on their way out
 *
 * `cache` is the directory's path. */

struct cache_id {
    char text[64]; /* empty for none */
};

/* Stands for `value`, among those of one provider and one scope: a token's name, or "". */
struct cache_id cache_id_of(const char *provider, const char *scope, const json_t *value);

/* Empty unless `text`, which may be NULL, has the form of one. */
struct cache_id cache_id_parse(const char *text);

/* An entry that no other process will remove until it is closed. Starts as {.fd = -1}. */
struct cache_entry {
    struct cache_id id;
    int fd;
    char *files;
    json_t *facts;
};

/* False if there is none, or it is damaged. Close it afterwards, whatever the result. */
bool cache_entry_open(struct cache_entry *entry, const char *cache, struct cache_id id);
void cache_entry_close(struct cache_entry *entry);

/* Notes a use. False if someone has removed it by hand. */
bool cache_entry_touch(const struct cache_entry *entry);

/* What a request last came to, and how long ago; or an empty id. */
struct cache_id cache_follow(const char *cache, struct cache_id request, int64_t *age_s);
bool cache_link(const char *cache, struct cache_id request, struct cache_id entry,
                struct error *err);

/* Moves an entry to the trash, unless a process has it open. */
bool cache_discard(const char *cache, struct cache_id id);

/* Moves any other directory there. */
void cache_trash(const char *cache, const char *path);

/* The rest block. */

/* Makes an entry of the directory `folder` in `directory`, where nothing may still be running. An
 * entry that is there already stays. */
bool cache_commit(const char *cache, struct cache_id id, const char *directory, const char *folder,
                  struct bytes facts, struct error *err);

struct cache_item {
    struct cache_id id;
    int64_t bytes;
    int64_t used_us;
};

/* Empties the trash, drops requests whose entries have gone, and returns the entries, the one that
 * was used longest ago first. The caller frees them. */
struct cache_item *cache_survey(const char *cache, size_t *count);
