#include "sessions/session/fork/checkpoint.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/worker.h"
#include "sessions/kernel/public.h"
#include "sessions/session/private.h"

#define STORED_FORMAT "{ss ss ss s[II] sI sI sO}"

char *checkpoint_parent_directory(const struct manager *manager)
{
    return alloc_format("%s/checkpoints", manager->state->path);
}

static char *locate(const struct manager *manager, const char *folder)
{
    AUTO_FREE char *parent = checkpoint_parent_directory(manager);

    return alloc_format("%s/%s", parent, folder);
}

struct removal {
    const struct state_dir *state;
    char *directory;
};

static void remove_files(void *context)
{
    AUTO_FREE struct removal *removal = context;
    struct error err;

    if (!kept_files_remove(removal->state, removal->directory, &err))
        log_warning(NULL, "remove a checkpoint: %s", err.message);
    free(removal->directory);
}

void checkpoint_remove_folder(struct manager *manager, const char *owner, const char *folder)
{
    struct removal *removal = alloc_zeroed(sizeof(*removal));

    *removal = (struct removal){manager->state, locate(manager, folder)};
    workers_run_for(manager->copiers, owner, remove_files, NULL, removal);
}

int64_t checkpoint_total_bytes(const struct checkpoint *checkpoint)
{
    return checkpoint->files.plain_bytes + checkpoint->files.live_bytes;
}

static struct checkpoint *make(struct manager *manager, const char *owner, const char *name,
                               struct uuid folder)
{
    struct checkpoint *checkpoint = alloc_zeroed(sizeof(*checkpoint));

    *checkpoint = (struct checkpoint){.references = 1,
                                      .manager = manager,
                                      .owner = alloc_string(owner),
                                      .name = alloc_string(name),
                                      .folder = folder,
                                      .directory = locate(manager, folder.text)};
    return checkpoint;
}

struct checkpoint *checkpoint_new(struct manager *manager, const char *owner, const char *name)
{
    return make(manager, owner, name, uuid_new());
}

struct checkpoint *checkpoint_retain(struct checkpoint *checkpoint)
{
    checkpoint->references++;
    return checkpoint;
}

void checkpoint_leave(struct checkpoint *checkpoint)
{
    if (--checkpoint->references > 0)
        return;
    kept_files_clear(&checkpoint->files);
    json_decref(checkpoint->not_carried);
    free(checkpoint->directory);
    free(checkpoint->owner);
    free(checkpoint->name);
    free(checkpoint);
}

void checkpoint_release(struct checkpoint *checkpoint, const struct sandbox *home)
{
    if (checkpoint->references == 1) {
        if (home && checkpoint->seed.text[0])
            seed_end(home, checkpoint->seed);
        checkpoint_remove_folder(checkpoint->manager, checkpoint->owner, checkpoint->folder.text);
    }
    checkpoint_leave(checkpoint);
}

json_t *checkpoint_to_json(const struct checkpoint *checkpoint)
{
    struct timespec taken_at = checkpoint->files.taken_at;
    json_t *json = json_pack(
        STORED_FORMAT, "name", checkpoint->name, "seed", checkpoint->seed.text, "folder",
        checkpoint->folder.text, "taken_at", (json_int_t)taken_at.tv_sec,
        (json_int_t)taken_at.tv_nsec, "created", (json_int_t)checkpoint->created_us, "bytes",
        (json_int_t)checkpoint->files.plain_bytes, "not_carried", checkpoint->not_carried);

    if (checkpoint->files.layers) {
        json_object_set(json, "layers", checkpoint->files.layers);
        json_object_set_new(json, "live_bytes", json_integer(checkpoint->files.live_bytes));
    }
    return json;
}

struct checkpoint *checkpoint_from_json(struct manager *manager, const char *owner, json_t *json)
{
    const char *name, *seed, *folder;
    json_int_t seconds, nanoseconds, created_us, bytes;
    json_t *not_carried = NULL;

    if (json_unpack(json, STORED_FORMAT, "name", &name, "seed", &seed, "folder", &folder,
                    "taken_at", &seconds, &nanoseconds, "created", &created_us, "bytes", &bytes,
                    "not_carried", &not_carried) < 0 ||
        !uuid_is_valid(folder)) {
        json_decref(not_carried);
        return NULL;
    }

    struct checkpoint *checkpoint = make(manager, owner, name, uuid_of(folder));
    checkpoint->seed = uuid_of(seed);
    checkpoint->files.taken_at = (struct timespec){seconds, nanoseconds};
    checkpoint->created_us = created_us;
    checkpoint->files.plain_bytes = bytes;
    checkpoint->files.layers = json_incref(json_object_get(json, "layers"));
    checkpoint->files.live_bytes = json_integer_value(json_object_get(json, "live_bytes"));
    checkpoint->not_carried = not_carried;
    return checkpoint;
}

void checkpoint_list_clear(struct checkpoint_list *list)
{
    struct checkpoint *next;

    for (struct checkpoint *each = TAILQ_FIRST(list); each; each = next) {
        next = TAILQ_NEXT(each, entry);
        checkpoint_release(each, NULL);
    }
    TAILQ_INIT(list);
}

json_t *checkpoint_list_to_json(const struct checkpoint_list *list)
{
    json_t *array = json_array();
    const struct checkpoint *each;

    TAILQ_FOREACH (each, list, entry)
        json_array_append_new(array, checkpoint_to_json(each));
    return array;
}

void checkpoint_list_recover(struct checkpoint_list *list, struct manager *manager,
                             const char *owner, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        struct checkpoint *checkpoint =
            checkpoint_from_json(manager, owner, json_array_get(array, i));

        if (checkpoint)
            TAILQ_INSERT_TAIL(list, checkpoint, entry);
    }
}
