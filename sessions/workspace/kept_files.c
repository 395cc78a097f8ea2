#include "sessions/workspace/kept_files.h"

#include <fcntl.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/path.h"
#include "protocol/base/tree.h"
#include "sessions/workspace/disk_walk.h"
#include "sessions/workspace/overlays.h"

static char *locate_copy(const char *directory, const char *key)
{
    return strcmp(key, OVERLAY_WORKSPACE) == 0
               ? alloc_string(directory)
               : alloc_format("%s" KEPT_FILES_SUFFIX "/%s", directory, key);
}

static char *locate_reference(const char *directory, const char *key)
{
    return alloc_format("%s" KEPT_FILES_SUFFIX "/%s.layers", directory, key);
}

static bool keep_frozen(struct kept_files *kept, const struct frozen *frozen, const char *reference,
                        struct error *err)
{
    AUTO_FREE char *parts = path_parent(reference);

    if (!kept->layers)
        kept->layers = json_object();
    for (size_t i = 0; i < frozen->count; i++)
        json_object_set_new(kept->layers, frozen->layers[i].id.text,
                            json_integer(frozen->layers[i].bytes));
    return file_make_directories(parts, 0700, err) && frozen_save(frozen, reference, err);
}

static bool copy_plainly(const char *from, const char *to, struct baseline *baseline,
                         struct copy_tree *copy_tree, struct error *err)
{
    baseline_begin(baseline);
    copy_tree->baseline = baseline;

    bool is_copied =
        file_make_directories(to, 0700, err) && copy_tree_copy(copy_tree, from, to, err);
    copy_tree->baseline = NULL;
    return is_copied;
}

bool kept_files_take(struct kept_files *kept, const struct state_dir *state,
                     const struct session_files *files, const char *directory, const json_t *paid,
                     struct copy_tree *copy_tree, struct error *err)
{
    bool are_kept = session_files_list(files, &kept->keys, err);

    kept->baselines = alloc_zeroed(kept->keys.count * sizeof(*kept->baselines));
    for (size_t i = 0; are_kept && i < kept->keys.count; i++) {
        const char *key = kept->keys.items[i];
        struct capture capture = {
            .paid = paid, .baseline = &kept->baselines[i], .live_bytes = &kept->live_bytes};
        AUTO_FREE char *path = session_files_path(files, key);
        AUTO_FREE char *copy = locate_copy(directory, key);
        AUTO_FREE char *reference = locate_reference(directory, key);
        AUTO_FROZEN struct frozen *frozen = NULL;
        int64_t start_bytes = copy_tree->bytes;

        are_kept = session_files_capture(state, files, key, capture, copy_tree, &frozen, err) &&
                   (frozen ? keep_frozen(kept, frozen, reference, err)
                           : copy_plainly(path, copy, capture.baseline, copy_tree, err));
        kept->plain_bytes += frozen ? 0 : copy_tree->bytes - start_bytes;
    }
    kept->taken_at = kept->baselines[0].taken_at;
    return are_kept || error_wrap(err, "copy the files");
}

/* Adds none for a view that was taken after the checkpoint. */
static bool list_layers(const struct state_dir *state, const char *directory, const char *key,
                        struct string_list *layers, struct error *err)
{
    AUTO_FREE char *reference = locate_reference(directory, key);
    AUTO_FREE char *copy = locate_copy(directory, key);
    AUTO_FROZEN struct frozen *frozen = frozen_load(state, reference, err);

    if (frozen)
        frozen_list_paths(frozen, layers);
    else if (err->kind != ERROR_NOT_FOUND)
        return false;
    else if (strcmp(copy, directory) == 0 || file_is_directory(copy))
        string_list_add(layers, copy);
    return true;
}

static struct baseline find_baseline(const struct kept_files *kept, const char *key)
{
    for (size_t i = 0; i < kept->keys.count; i++) {
        if (strcmp(kept->keys.items[i], key) == 0)
            return kept->baselines[i];
    }
    return (struct baseline){.taken_at = kept->taken_at};
}

bool kept_files_restore(const struct kept_files *kept, const struct state_dir *state,
                        const char *directory, const struct session_files *files, struct error *err)
{
    AUTO_STRINGS struct string_list keys = {0};
    bool are_back = session_files_list(files, &keys, err);

    for (size_t i = 0; are_back && i < keys.count; i++) {
        struct baseline baseline = find_baseline(kept, keys.items[i]);
        AUTO_FREE char *path = session_files_path(files, keys.items[i]);
        AUTO_STRINGS struct string_list layers = {0};

        are_back = list_layers(state, directory, keys.items[i], &layers, err) &&
                   (layers.count == 0 || copy_tree_restore(&baseline, &layers, path, err));
    }
    return are_back;
}

/* What higher layers hide counts too. */
static int64_t measure(const struct string_list *layers)
{
    const atomic_bool never = false;
    int64_t bytes = 0;

    for (size_t i = 0; i < layers->count; i++)
        bytes += disk_walk(AT_FDCWD, layers->items[i], INT64_MAX, &never);
    return bytes;
}

/* The trees go back one by one, so one that shrinks makes no room for those before it. */
int64_t kept_files_measure_growth(const struct state_dir *state, const char *directory,
                                  const struct session_files *files)
{
    const atomic_bool never = false;
    AUTO_STRINGS struct string_list keys = {0};
    int64_t bytes = 0, most_bytes = INT64_MIN;

    session_files_list(files, &keys, &(struct error){0});
    for (size_t i = 0; i < keys.count; i++) {
        AUTO_FREE char *path = session_files_path(files, keys.items[i]);
        AUTO_STRINGS struct string_list layers = {0};

        list_layers(state, directory, keys.items[i], &layers, &(struct error){0});
        if (layers.count > 0)
            bytes += measure(&layers) - disk_walk(AT_FDCWD, path, INT64_MAX, &never);
        most_bytes = bytes > most_bytes ? bytes : most_bytes;
    }
    return most_bytes;
}

int64_t kept_files_add_up(json_t *layers)
{
    int64_t sum = 0;
    const json_t *bytes;
    const char *id;

    json_object_foreach (layers, id, bytes)
        sum += json_integer_value(bytes);
    return sum;
}

bool kept_files_remove(const struct state_dir *state, const char *directory, struct error *err)
{
    AUTO_FREE char *parts = alloc_format("%s" KEPT_FILES_SUFFIX, directory);
    bool had_parts = file_is_directory(parts);
    bool are_gone = tree_remove(AT_FDCWD, parts, err) && tree_remove(AT_FDCWD, directory, err);

    if (had_parts)
        layers_sweep(state);
    return are_gone;
}

void kept_files_clear(struct kept_files *kept)
{
    for (size_t i = 0; i < kept->keys.count; i++)
        baseline_clear(&kept->baselines[i]);
    free(kept->baselines);
    string_list_clear(&kept->keys);
    json_decref(kept->layers);
    *kept = (struct kept_files){0};
}
