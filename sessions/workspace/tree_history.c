#include "sessions/workspace/tree_history.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/workspace/difference.h"
#include "sessions/workspace/disk_walk.h"

struct tree {
    LIST_ENTRY(tree) entry;
    char *path;
    struct frozen *frozen;    /* or NULL */
    struct baseline baseline; /* from when that was taken */
    struct baseline first;    /* from when its lowest layer was */
    int64_t live_bytes;       /* of the frozen copy, less what higher layers hide */
    struct tracker *tracker;
};

struct tree_history {
    const struct state_dir *state;
    struct tracker_budget *budget;
    atomic_int references;
    atomic_bool is_used;
    pthread_mutex_t lock;
    LIST_HEAD(, tree) trees;
};

/* Each does more work than the one before it. */
enum method {
    COPY_WHAT_WAS_SEEN,
    COPY_WHAT_DIFFERS,
    COPY_ALL,
};

struct tree_history *tree_history_new(const struct state_dir *state, struct tracker_budget *budget)
{
    struct tree_history *history = alloc_zeroed(sizeof(*history));

    history->state = state;
    history->budget = budget;
    history->references = 1;
    pthread_mutex_init(&history->lock, NULL);
    return history;
}

struct tree_history *tree_history_retain(struct tree_history *history)
{
    history->references++;
    return history;
}

static void forget_frozen(struct tree *tree)
{
    frozen_release(&tree->frozen);
    baseline_clear(&tree->baseline);
    baseline_clear(&tree->first);
    tree->baseline = tree->first = (struct baseline){0};
    tracker_lose(tree->tracker);
}

void tree_history_release(struct tree_history *history)
{
    if (!history || --history->references > 0)
        return;
    for (struct tree *tree = LIST_FIRST(&history->trees), *next; tree; tree = next) {
        next = LIST_NEXT(tree, entry);
        forget_frozen(tree);
        tracker_free(tree->tracker);
        free(tree->path);
        free(tree);
    }
    if (history->is_used)
        layers_sweep(history->state);
    pthread_mutex_destroy(&history->lock);
    free(history);
}

bool tree_history_try_release(struct tree_history *history)
{
    for (int count = history->references; count > 1;) {
        if (atomic_compare_exchange_weak(&history->references, &count, count - 1))
            return true;
    }
    if (history->is_used)
        return false;
    tree_history_release(history);
    return true;
}

/* Leaves the history locked. */
static struct tree *enter(struct tree_history *history, const char *path)
{
    struct tree *tree;

    pthread_mutex_lock(&history->lock);
    LIST_FOREACH (tree, &history->trees, entry) {
        if (strcmp(tree->path, path) == 0)
            return tree;
    }
    tree = alloc_zeroed(sizeof(*tree));
    tree->path = alloc_string(path);
    LIST_INSERT_HEAD(&history->trees, tree, entry);
    return tree;
}

static bool is_mostly_hidden(const struct tree *tree)
{
    return frozen_bytes(tree->frozen) > 2 * tree->live_bytes + FROZEN_MIN_BYTES;
}

bool tree_history_is_worthwhile(struct tree_history *history, const char *path)
{
    const atomic_bool never = false;
    struct tree *tree = enter(history, path);
    bool is_dropped = tree->frozen && is_mostly_hidden(tree);

    if (is_dropped)
        forget_frozen(tree);

    bool has_frozen = tree->frozen != NULL;
    pthread_mutex_unlock(&history->lock);
    if (is_dropped)
        layers_sweep(history->state);
    return has_frozen || disk_walk(AT_FDCWD, path, FROZEN_MIN_BYTES, &never) > FROZEN_MIN_BYTES;
}

void tree_history_begin_with(struct tree_history *history, const char *path,
                             const struct frozen *frozen)
{
    struct tree *tree = enter(history, path);

    history->is_used = true;
    forget_frozen(tree);
    tree->frozen = frozen_share(frozen, &(struct error){0});
    tree->live_bytes = frozen_bytes(frozen);
    pthread_mutex_unlock(&history->lock);
}

static void copy_baseline(struct baseline *to, const struct baseline *from)
{
    baseline_clear(to);
    to->taken_at = from->taken_at;
    baseline_extend(to, from);
    baseline_seal(to);
}

/* One try at the next frozen copy. */
struct attempt {
    struct tree *tree;
    enum method method;
    size_t beneath; /* how many of the last frozen copy's layers it keeps */
    struct frozen *frozen;
    struct baseline baseline;
    struct difference difference;
};

static void attempt_clear(struct attempt *attempt)
{
    frozen_free(attempt->frozen);
    baseline_clear(&attempt->baseline);
    json_decref(attempt->difference.changed);
}

static bool write_layer(struct attempt *attempt, struct copy_tree *copy_tree, struct error *err)
{
    struct tree *tree = attempt->tree;
    AUTO_STRINGS struct string_list layers = {0};

    frozen_list_paths(attempt->frozen, &layers);
    if (attempt->method == COPY_ALL)
        return copy_tree_copy(copy_tree, tree->path, layers.items[0], err);

    struct string_list beneath = {layers.items + 1, layers.count - 1};
    attempt->difference.layers = &beneath;
    attempt->difference.baseline =
        attempt->beneath == tree->frozen->count ? &tree->baseline : &tree->first;
    if (attempt->method == COPY_WHAT_WAS_SEEN)
        baseline_extend(&attempt->baseline, &tree->baseline);

    bool is_written =
        difference_copy(&attempt->difference, copy_tree, tree->path, layers.items[0], err);
    attempt->difference.layers = NULL;
    baseline_seal(&attempt->baseline);
    return is_written;
}

static void keep_attempt(struct attempt *attempt, int64_t bytes)
{
    struct tree *tree = attempt->tree;
    const struct difference *difference = &attempt->difference;

    tree->live_bytes = bytes + (attempt->method == COPY_WHAT_WAS_SEEN
                                    ? tree->live_bytes - difference->dropped_bytes
                                    : difference->kept_bytes);
    copy_baseline(&tree->baseline, &attempt->baseline);
    if (attempt->method == COPY_ALL)
        copy_baseline(&tree->first, &attempt->baseline);
    if (difference->is_empty && attempt->beneath == tree->frozen->count)
        return;
    attempt->frozen->layers[0].bytes = bytes;
    frozen_free(tree->frozen);
    tree->frozen = TAKE(attempt->frozen);
}

/* A frozen copy that has all the layers it may gets a single one in place of all but its lowest. */
static bool run_attempt(struct tree_history *history, struct attempt *attempt,
                        const struct capture *capture, struct copy_tree *copy_tree,
                        struct error *err)
{
    struct tree *tree = attempt->tree;

    if (attempt->method != COPY_ALL)
        attempt->beneath = tree->frozen->count < FROZEN_MAX_LAYERS ? tree->frozen->count : 1;
    attempt->frozen = frozen_new(history->state, tree->frozen, attempt->beneath, err);
    if (!attempt->frozen)
        return false;
    for (size_t i = 1; i < attempt->frozen->count; i++) {
        const struct layer *layer = &attempt->frozen->layers[i];

        copy_tree->bytes += json_object_get(capture->paid, layer->id.text) ? 0 : layer->bytes;
    }
    if (copy_tree->bytes > copy_tree->max_bytes && attempt->method != COPY_ALL)
        return error_set(err, ERROR_NO_SPACE, "its layers are too large");

    int64_t start_bytes = copy_tree->bytes;
    if (attempt->method != COPY_WHAT_WAS_SEEN)
        tracker_begin(tree->tracker);
    copy_tree->baseline = &attempt->baseline;
    copy_tree->tracker = tree->tracker;
    copy_tree->upper = capture->upper;
    copy_tree->has_long_paths = attempt->frozen->has_long_paths;

    bool is_written = write_layer(attempt, copy_tree, err);
    copy_tree->baseline = NULL;
    copy_tree->tracker = NULL;
    copy_tree->upper = NULL;
    attempt->frozen->has_long_paths = copy_tree->has_long_paths;
    if (is_written)
        keep_attempt(attempt, copy_tree->bytes - start_bytes);
    return is_written;
}

/* Sets `*leaves_layers` if there may now be some that nothing has. */
static bool bring_up_to_date(struct tree_history *history, struct tree *tree,
                             const struct capture *capture, struct copy_tree *copy_tree,
                             bool *leaves_layers, struct error *err)
{
    int64_t start_bytes = copy_tree->bytes;
    enum method method = !tree->frozen ? COPY_ALL
                         : capture->is_unseen || !tree->baseline.is_sealed ||
                                 tree->frozen->count == FROZEN_MAX_LAYERS
                             ? COPY_WHAT_DIFFERS
                             : COPY_WHAT_WAS_SEEN;

    for (;; method++) {
        CLEANUP(attempt_clear) struct attempt attempt = {.tree = tree, .method = method};
        size_t count = tree->frozen ? tree->frozen->count : 0;

        baseline_begin(&attempt.baseline);
        if (method == COPY_WHAT_WAS_SEEN &&
            !(attempt.difference.changed = tracker_take(tree->tracker)))
            continue;
        copy_tree->bytes = start_bytes;

        bool is_done = run_attempt(history, &attempt, capture, copy_tree, err);
        *leaves_layers |= attempt.frozen || attempt.beneath < count;
        if (is_done)
            return true;
        if (method == COPY_ALL || !(attempt.difference.is_unfit || err->kind == ERROR_NO_SPACE))
            return false;
        frozen_release(&attempt.frozen);
        layers_sweep(history->state);
    }
}

struct frozen *tree_history_capture(struct tree_history *history, const struct capture *capture,
                                    struct copy_tree *copy_tree, struct error *err)
{
    struct tree *tree = enter(history, capture->path);
    struct frozen *frozen = NULL;
    bool leaves_layers = false;

    history->is_used = true;
    if (!tree->tracker && !capture->is_unseen)
        tree->tracker = tracker_new(history->budget);
    if (bring_up_to_date(history, tree, capture, copy_tree, &leaves_layers, err))
        frozen = frozen_share(tree->frozen, err);
    if (!frozen || capture->is_unseen)
        tracker_lose(tree->tracker);
    if (frozen && capture->baseline)
        copy_baseline(capture->baseline, &tree->baseline);
    if (frozen && capture->live_bytes)
        *capture->live_bytes += tree->live_bytes;
    pthread_mutex_unlock(&history->lock);
    if (leaves_layers)
        layers_sweep(history->state);
    return frozen;
}
