#include "sessions/workspace/difference.h"

#include <errno.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/copy_walk.h"

struct comparison {
    struct walk walk;
    struct difference *difference;
    struct buffer kept_links; /* the identities of unchanged files that have several names */
    const char *rest;         /* of the path that is being followed, or NULL at its end */
    bool may_be_absent;
};

/* A directory that both the tree and the frozen copy have. */
struct directory {
    struct directory *parent;
    const char *name;
    const struct stack *live;
    const struct stack *known;
    struct opened *to; /* made only once something must go into it */
    bool is_vouched_for;
};

static struct comparison *comparison_of(struct walk *walk)
{
    return (struct comparison *)walk;
}

static bool give_up(struct walk *walk, struct error *err)
{
    comparison_of(walk)->difference->is_unfit = true;
    return error_set(err, ERROR_FAILED, "the change cannot be kept as a layer");
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by WALK_MAX_DEPTH
static bool reach(struct walk *walk, struct directory *directory, struct error *err)
{
    struct directory *parent = directory->parent;

    comparison_of(walk)->difference->is_empty = false;
    return directory->to->fd >= 0 ||
           (reach(walk, parent, err) && walk_charge(walk, COPY_TREE_ENTRY_BYTES, err) &&
            walk_reach_directory((struct pair){.to = parent->to->fd, .name = directory->name},
                                 directory->to, err));
}

static bool is_same_time(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

/* An overlay shows a lower layer's file as it is until that is first changed. */
static bool is_unchanged(struct walk *walk, bool is_vouched_for, const struct stat *live,
                         const struct stat *known)
{
    const struct baseline *baseline = comparison_of(walk)->difference->baseline;
    bool is_itself = walk->copy_tree->upper && live->st_ino == known->st_ino &&
                     is_same_time(live->st_ctim, known->st_ctim);

    return (live->st_mode | S_ISUID | S_ISGID) == (known->st_mode | S_ISUID | S_ISGID) &&
           (S_ISDIR(live->st_mode) || live->st_size == known->st_size) &&
           is_same_time(live->st_mtim, known->st_mtim) &&
           (is_itself || (is_vouched_for && baseline_is_older(baseline, live) &&
                          baseline_vouches_for_file(baseline, live)));
}

static int64_t size_of(const struct stat *info)
{
    return COPY_TREE_ENTRY_BYTES +
           (S_ISREG(info->st_mode) ? MIN(info->st_size, info->st_blocks * S_BLKSIZE) : 0);
}

/* Leaves the mode 0 if there is nothing that a copy would have. */
static bool look(const struct stack *stack, const char *name, struct stat *info, struct error *err)
{
    bool is_found = stack_find(stack, name, info) >= 0;

    if (!is_found && errno != ENOENT)
        return error_errno(err, "look at it");
    if (!is_found || S_ISSOCK(info->st_mode) || S_ISCHR(info->st_mode) || S_ISBLK(info->st_mode))
        *info = (struct stat){0};
    return true;
}

static bool hide(struct walk *walk, struct pair pair, struct error *err)
{
    struct directory *directory = pair.context;

    if (!reach(walk, directory, err) || !walk_charge(walk, COPY_TREE_ENTRY_BYTES, err))
        return false;
    if (stack_make_whiteout(directory->to->fd, pair.name) || errno == EEXIST)
        return true;
    return errno == ENOSPC || errno == EDQUOT ? error_errno(err, "note that it has gone")
                                              : give_up(walk, err);
}

static bool copy(struct walk *walk, struct pair pair, struct error *err)
{
    struct directory *directory = pair.context;

    if (!reach(walk, directory, err))
        return false;
    pair.to = directory->to->fd;
    return walk_copy_entry(walk, pair, err);
}

static bool hide_if_gone(struct walk *walk, struct pair pair, struct error *err)
{
    const struct directory *directory = pair.context;
    struct stat live, known;

    if (!look(directory->live, pair.name, &live, err))
        return false;
    return live.st_mode || (look(directory->known, pair.name, &known, err) &&
                            (!known.st_mode || hide(walk, pair, err)));
}

static bool keep(struct walk *walk, struct pair pair, const struct stat *live, struct error *err)
{
    struct comparison *comparison = comparison_of(walk);
    struct file_identity identity;

    comparison->difference->kept_bytes += size_of(live);
    if (live->st_nlink > 1 && hard_links_identify(pair.source->levels[0].fd, pair.name, &identity))
        buffer_append(&comparison->kept_links,
                      (struct bytes){(const char *)&identity, sizeof(identity)});
    return walk_charge(walk, 0, err);
}

typedef bool directory_step(struct walk *walk, struct directory *directory, struct error *err);

// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than the frozen
static bool descend(struct walk *walk, struct pair pair, directory_step *step, struct error *err)
{
    struct directory *parent = pair.context;
    AUTO_STACK(live);
    AUTO_STACK(known);
    AUTO_OPENED(to);
    struct directory directory = {parent, pair.name, &live, &known, &to, false};

    if (!stack_enter(&live, parent->live, pair.name, WALK_SEARCHABLE) ||
        !stack_enter(&known, parent->known, pair.name, WALK_SEARCHABLE)) {
        if (!beneath_was_absent(errno))
            return error_errno(err, "read it");
        return comparison_of(walk)->difference->changed ? give_up(walk, err)
                                                        : hide(walk, pair, err);
    }
    return step(walk, &directory, err) &&
           (to.fd < 0 || walk_finish_directory(walk, &live.levels[0], &to, err));
}

static directory_step compare_directory;

// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than the frozen
static bool compare_entry(struct walk *walk, struct pair pair, struct error *err)
{
    const struct directory *directory = pair.context;
    struct stat live, known;

    if (!look(directory->live, pair.name, &live, err) ||
        !look(directory->known, pair.name, &known, err))
        return false;
    if (!live.st_mode)
        return !known.st_mode || hide(walk, pair, err);
    if (S_ISDIR(live.st_mode) && S_ISDIR(known.st_mode))
        return descend(walk, pair, compare_directory, err);
    return is_unchanged(walk, directory->is_vouched_for, &live, &known)
               ? keep(walk, pair, &live, err)
               : copy(walk, pair, err);
}

// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than the frozen
static bool compare_directory(struct walk *walk, struct directory *directory, struct error *err)
{
    struct difference *difference = comparison_of(walk)->difference;
    const struct opened *live = &directory->live->levels[0];
    const struct stack *known = directory->known;
    struct pair pair = {.source = directory->live, .context = directory};
    struct stat now;

    /* Its entries may have changed before it was watched. */
    walk_note_directory(walk, live);
    if (fstat(live->fd, &now) < 0)
        return error_errno(err, "look at it");
    difference->kept_bytes += COPY_TREE_ENTRY_BYTES;
    directory->is_vouched_for =
        baseline_vouches_for_directory(difference->baseline, walk_path(walk), &now);
    return walk_visit_all(walk, live, 1, pair, compare_entry, err) &&
           (is_unchanged(walk, directory->is_vouched_for, &now, &known->levels[0].info) ||
            (reach(walk, directory, err) &&
             walk_visit_all(walk, known->levels, known->count, pair, hide_if_gone, err)));
}

/* Such a file has other names, which no event mentions, or was written under one that has gone. */
static bool needs_search(const struct stat *live, const struct stat *known, bool may_be_absent)
{
    return S_ISDIR(live->st_mode) || S_ISDIR(known->st_mode) || live->st_nlink > 1 ||
           known->st_nlink > 1 || (!live->st_mode && !known->st_mode && !may_be_absent);
}

static directory_step follow_directory;

// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than the frozen
static bool follow_entry(struct walk *walk, struct pair pair, struct error *err)
{
    struct comparison *comparison = comparison_of(walk);
    struct directory *directory = pair.context;
    struct stat live, known;

    if (comparison->rest)
        return descend(walk, pair, follow_directory, err);
    if (!look(directory->live, pair.name, &live, err) ||
        !look(directory->known, pair.name, &known, err))
        return false;
    if (needs_search(&live, &known, comparison->may_be_absent))
        return give_up(walk, err);
    comparison->difference->dropped_bytes += known.st_mode ? size_of(&known) : 0;
    if (live.st_mode)
        return copy(walk, pair, err);
    return known.st_mode ? hide(walk, pair, err) : reach(walk, directory, err);
}

// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than the frozen
static bool follow_directory(struct walk *walk, struct directory *directory, struct error *err)
{
    struct comparison *comparison = comparison_of(walk);
    const char *start = comparison->rest + 1;
    AUTO_FREE char *name = alloc_substring(start, strcspn(start, "/"));

    comparison->rest = strchr(start, '/');
    return walk_visit(walk,
                      (struct pair){.source = directory->live, .name = name, .context = directory},
                      follow_entry, err);
}

static bool follow_changes(struct comparison *comparison, struct directory *top, struct error *err)
{
    const json_t *may_be_absent;
    const char *path;

    json_object_foreach (comparison->difference->changed, path, may_be_absent) {
        comparison->rest = path;
        comparison->may_be_absent = json_is_true(may_be_absent);
        if (!follow_directory(&comparison->walk, top, err))
            return false;
    }
    return true;
}

/* The names of one file must all be in one layer. Some may have moved with their directory. */
static bool check_links(struct comparison *comparison, struct error *err)
{
    const struct file_identity *kept = (const struct file_identity *)comparison->kept_links.data;

    for (size_t i = 0; i < comparison->kept_links.len / sizeof(*kept); i++) {
        if (hard_links_find(&comparison->walk.links, &kept[i]))
            return give_up(&comparison->walk, err);
    }
    return true;
}

static void comparison_clear(struct comparison *comparison)
{
    walk_clear(&comparison->walk);
    buffer_clear(&comparison->kept_links);
}

bool difference_copy(struct difference *difference, struct copy_tree *copy_tree, const char *from,
                     const char *to, struct error *err)
{
    CLEANUP(comparison_clear)
    struct comparison comparison = {.walk = {.copy_tree = copy_tree}, .difference = difference};
    struct walk *walk = &comparison.walk;
    AUTO_STRINGS struct string_list tree = {0};
    AUTO_STACK(known);
    struct directory top = {.live = &walk->source, .known = &known, .to = &walk->top};

    string_list_add(&tree, from);
    difference->is_empty = true;
    return walk_conclude(walk_begin(walk, &tree, to, err) &&
                             (stack_open(&known, difference->layers, WALK_SEARCHABLE) ||
                              error_errno(err, "open a layer")) &&
                             (difference->changed ? follow_changes(&comparison, &top, err)
                                                  : compare_directory(walk, &top, err)) &&
                             check_links(&comparison, err) &&
                             walk_finish_directory(walk, &walk->source.levels[0], &walk->top, err),
                         err);
}
