#pragma once

#include "protocol/base/buffer.h"
#include "sessions/workspace/copy_tree.h"
#include "sessions/workspace/hard_links.h"
#include "sessions/workspace/stack.h"

/* What copy_tree.c lends to difference.c. */

enum {
    WALK_MAX_DEPTH = 128,
    WALK_SEARCHABLE = S_IRUSR | S_IXUSR,
};

struct walk {
    struct copy_tree *copy_tree;
    const struct baseline *baseline; /* of `to`, if that is being restored */
    int64_t room_bytes;              /* what copy_tree's `bytes` may reach, short of the reserve */
    struct stack source;             /* the top of `from` */
    struct opened top;               /* of `to`, whose owner gets all that is made */
    int upper_fd;
    struct buffer path; /* of the entry in hand, with a slash before each name */
    int depth;
    struct hard_links links;
};

/* One name, in the same directory on both sides. */
struct pair {
    const struct stack *source;
    int from; /* the level of that which has the name, once it is known */
    int to;
    bool is_vouched_for; /* `to`, by the baseline */
    const char *name;
    void *context; /* the visitor's */
};

typedef bool walk_visitor(struct walk *walk, struct pair pair, struct error *err);

/* Set `copy_tree` and `baseline` first. Clear it afterwards, whatever the result. */
bool walk_begin(struct walk *walk, const struct string_list *from, const char *to,
                struct error *err);
void walk_clear(struct walk *walk);

/* Passes the result on, having given a failure its kind. */
bool walk_conclude(bool succeeded, struct error *err);

const char *walk_path(const struct walk *walk);
bool walk_charge(struct walk *walk, int64_t bytes, struct error *err);

/* Visits `pair.name`, or each name that those levels of a stack have. */
bool walk_visit(struct walk *walk, struct pair pair, walk_visitor *visit, struct error *err);
bool walk_visit_all(struct walk *walk, const struct opened *levels, size_t count, struct pair pair,
                    walk_visitor *visit, struct error *err);

/* For each directory of `from`, before it is read. */
void walk_note_directory(struct walk *walk, const struct opened *from);

/* Opens the directory of that name in `pair.to`, which is made if need be. */
bool walk_reach_directory(struct pair pair, struct opened *to, struct error *err);

/* Once a directory has its entries. */
bool walk_finish_directory(struct walk *walk, const struct opened *from, struct opened *to,
                           struct error *err);

/* Copies one entry, with all that is beneath it. */
walk_visitor walk_copy_entry;
