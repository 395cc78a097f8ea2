#pragma once

#include "protocol/base/string_list.h"
#include "sessions/workspace/frozen.h"
#include "sessions/workspace/opened.h"

/* One directory, as the layers of a frozen copy make it up. The highest layer that has a name
 * decides what it is. A *whiteout*, the character device 0:0, says that it was deleted. A directory
 * has the entries of those of its name beneath it too, down to the first thing that is no
 * directory. Any plain tree is a stack of one. Each of these sets errno on failure. */
struct stack {
    size_t count;
    struct opened levels[FROZEN_MAX_LAYERS]; /* the top comes first */
};

void stack_close(struct stack *stack);
#define AUTO_STACK(variable)                    \
    CLEANUP(stack_close) struct stack variable; \
    (variable).count = 0

/* `permissions` are as for opened_open. */
bool stack_open(struct stack *stack, const struct string_list *paths, mode_t permissions);
bool stack_enter(struct stack *stack, const struct stack *parent, const char *name,
                 mode_t permissions);

/* The descriptor, borrowed, of the level that has `name`, or -1. */
int stack_find(const struct stack *stack, const char *name, struct stat *info);

bool stack_make_whiteout(int directory_fd, const char *name);
