#include "sessions/workspace/project/survey.h"

#include <fcntl.h>
#include <stdlib.h>
#include <strings.h>

#include "protocol/base/alloc.h"
#include "protocol/base/bytes.h"
#include "protocol/base/fd.h"
#include "protocol/base/path.h"
#include "protocol/base/uuid.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/project/names.h"

struct scope {
    const struct survey_plan *plan;
    const struct view *view;
};

static bool is_chosen(const struct string_list *paths, const char *path, bool is_directory)
{
    for (size_t i = 0; paths && i < paths->count; i++) {
        if (path_beneath(paths->items[i], path) ||
            (is_directory && path_beneath(path, paths->items[i])))
            return true;
    }
    return !paths;
}

static bool is_mount_point(const struct jail_mounts *mounts, const char *path)
{
    for (size_t i = 0; mounts && i < mounts->count; i++) {
        if (strcmp(mounts->items[i].jail, path) == 0)
            return true;
    }
    return false;
}

static bool is_wanted(const char *path, const char *name, bool is_directory, const void *context)
{
    const struct scope *scope = context;
    AUTO_FREE char *in_jail = beneath_join(scope->view->jail, path);
    bool is_own = bytes_starts_with(bytes_of(name), NAMES_OWN_PREFIX) &&
                  uuid_is_valid(name + strlen(NAMES_OWN_PREFIX));

    return !is_own && !name_is_git(name) && !name_is_cache(name) &&
           !is_mount_point(scope->plan->mounts, in_jail) &&
           is_chosen(scope->plan->paths, in_jail, is_directory);
}

static void surveyed_clear(struct surveyed_view *surveyed)
{
    change_list_clear(&surveyed->changes);
    fd_close(&surveyed->base_fd);
    fd_close(&surveyed->files_fd);
    frozen_free(surveyed->base);
}

static bool take_view(struct surveyed_view *surveyed, const struct survey_plan *plan,
                      struct error *err)
{
    struct scope scope = {plan, surveyed->view};
    struct comparison comparison = {is_wanted, &scope, SURVEY_MAX_CHANGES, plan->is_cancelled,
                                    NULL};

    if (!is_chosen(plan->paths, surveyed->view->jail, true))
        return true;
    surveyed->base = view_open_base(plan->state, surveyed->view, err);
    if (!surveyed->base)
        return err->kind == ERROR_NOT_FOUND;

    AUTO_FREE char *base = frozen_path(surveyed->base, 0);
    if ((surveyed->base_fd = open(base, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (surveyed->files_fd = open(surveyed->view->files, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "open the session's copy");
    return comparison_run(&comparison, surveyed->base_fd, surveyed->files_fd, &surveyed->changes,
                          err);
}

bool survey_take(struct survey *survey, const struct survey_plan *plan, struct error *err)
{
    survey->items = alloc_resize(NULL, plan->views->count + 1, sizeof(*survey->items));
    for (size_t i = 0; i < plan->views->count; i++) {
        struct surveyed_view surveyed = {&plan->views->items[i], .base_fd = -1, .files_fd = -1};
        bool is_taken = take_view(&surveyed, plan, err);

        if (is_taken && surveyed.changes.count > 0)
            survey->items[survey->count++] = surveyed;
        else
            surveyed_clear(&surveyed);
        if (!is_taken)
            return error_wrap(err, "%s", plan->views->items[i].jail);
    }
    return true;
}

void survey_clear(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        surveyed_clear(&survey->items[i]);
    free(survey->items);
    *survey = (struct survey){0};
}

bool survey_has(const struct survey *survey, const char *path)
{
    for (const struct surveyed_view *each = survey->items; each < survey->items + survey->count;
         each++) {
        const char *within = path_beneath(each->view->jail, path);

        if (path_beneath(path, each->view->jail))
            return true;
        for (size_t i = 0; within && i < each->changes.count; i++) {
            if (path_beneath(within + 1, each->changes.items[i].path))
                return true;
        }
    }
    return false;
}
