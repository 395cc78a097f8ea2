#pragma once

#include <stdint.h>

#include "protocol/base/string_list.h"
#include "protocol/base/uuid.h"
#include "sessions/store/public.h"

/* A tree of files as it was at one moment, which many may share. It is a pile of *layers*: folders
 * that never change once they are written. The lowest is a whole copy, and each of the others holds
 * what differs from those beneath it, in the form that overlayfs reads (see stack.h).
 *
 * A layer lasts for as long as a frozen copy in memory has it, or a reference on disk. All of these
 * block, and may be called from any thread. */

enum {
    FROZEN_MAX_LAYERS = 16,

    /* A tree that is smaller is simply copied. It is measured as disk_walk does. */
    FROZEN_MIN_BYTES = 4 << 20,
};

struct layer {
    struct uuid id;
    int64_t bytes; /* as copy_tree counts; 0 if it was loaded */
    int fd;
};

struct frozen {
    const struct state_dir *state;
    size_t count;
    struct layer layers[FROZEN_MAX_LAYERS]; /* the top comes first */
    bool has_long_paths;                    /* as in struct copy_tree */
};

/* An empty layer, for the caller to fill, on top of the lowest `count` of `beneath`'s. */
struct frozen *frozen_new(const struct state_dir *state, const struct frozen *beneath, size_t count,
                          struct error *err);
struct frozen *frozen_share(const struct frozen *frozen, struct error *err);

/* Accepts NULL. */
void frozen_free(struct frozen *frozen);
void frozen_release(struct frozen **frozen);
#define AUTO_FROZEN CLEANUP(frozen_release)

/* A layer's folder, which the caller frees. */
char *frozen_path(const struct frozen *frozen, size_t index);
void frozen_list_paths(const struct frozen *frozen, struct string_list *paths);
int64_t frozen_bytes(const struct frozen *frozen);

/* A reference is a few names that start with `path`, in the state directory. It appears whole, may
 * be moved with its directory, and is given up by removing it. Only that of a single layer may
 * replace another. Loading one that is not there is an ERROR_NOT_FOUND. */
bool frozen_save(const struct frozen *frozen, const char *path, struct error *err);
struct frozen *frozen_load(const struct state_dir *state, const char *path, struct error *err);

/* A frozen copy of one layer can be found again by a label, which does not keep it. */
void frozen_label(const struct frozen *frozen, const char *label);
bool frozen_has_label(const struct frozen *frozen, const char *label);
struct frozen *frozen_find(const struct state_dir *state, const char *label);

/* Whether the state directory has ever had one. */
bool layers_exist(const struct state_dir *state);

/* Removes the layers that nothing has. */
void layers_sweep(const struct state_dir *state);

/* Waits for whichever thread has the lock of that name. Closing the result releases it. */
int layers_lock(const struct state_dir *state, const char *name, struct error *err);
