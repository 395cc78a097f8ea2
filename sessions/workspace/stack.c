#include "sessions/workspace/stack.h"

#include <errno.h>
#include <fcntl.h>

void stack_close(struct stack *stack)
{
    while (stack->count > 0)
        opened_close(&stack->levels[--stack->count]);
}

static bool add(struct stack *stack, int directory_fd, const char *name, mode_t permissions)
{
    bool is_open =
        opened_open(&stack->levels[stack->count], directory_fd, name, S_IFDIR, permissions);

    stack->count += is_open;
    return is_open;
}

bool stack_open(struct stack *stack, const struct string_list *paths, mode_t permissions)
{
    for (size_t i = 0; i < paths->count; i++) {
        if (!add(stack, AT_FDCWD, paths->items[i], permissions))
            return false;
    }
    return true;
}

bool stack_enter(struct stack *stack, const struct stack *parent, const char *name,
                 mode_t permissions)
{
    for (size_t i = 0; i < parent->count; i++) {
        struct stat info;

        if (fstatat(parent->levels[i].fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno != ENOENT)
                return false;
        } else if (!S_ISDIR(info.st_mode)) {
            break;
        } else if (!add(stack, parent->levels[i].fd, name, permissions)) {
            return false;
        }
    }
    errno = ENOENT;
    return stack->count > 0;
}

int stack_find(const struct stack *stack, const char *name, struct stat *info)
{
    for (size_t i = 0; i < stack->count; i++) {
        if (fstatat(stack->levels[i].fd, name, info, AT_SYMLINK_NOFOLLOW) == 0) {
            if (S_ISCHR(info->st_mode) && info->st_rdev == 0)
                break;
            return stack->levels[i].fd;
        }
        if (errno != ENOENT)
            return -1;
    }
    errno = ENOENT;
    return -1;
}

bool stack_make_whiteout(int directory_fd, const char *name)
{
    return mknodat(directory_fd, name, S_IFCHR, 0) == 0;
}
