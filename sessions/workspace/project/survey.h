#pragma once

#include "sessions/workspace/project/comparison.h"
#include "sessions/workspace/views.h"

/* What a session has changed in its views. Left out are caches, git's own files, and whatever
 * another mount covers. These block. */

enum {
    SURVEY_MAX_CHANGES = 100000 /* in one view */
};

struct surveyed_view {
    const struct view *view;
    struct frozen *base;
    int base_fd;
    int files_fd;
    struct change_list changes;
};

/* The views that have changes. Starts as {0}. */
struct survey {
    struct surveyed_view *items;
    size_t count;
};

struct survey_plan {
    const struct state_dir *state;
    const struct views *views;        /* must outlive the survey */
    const struct jail_mounts *mounts; /* all of the session's; may be NULL */
    const struct string_list *paths;  /* in the jail, at or beneath which to look; NULL for all */
    const atomic_bool *is_cancelled;  /* may be NULL */
};

/* Clear it afterwards, whatever the result. */
bool survey_take(struct survey *survey, const struct survey_plan *plan, struct error *err);
void survey_clear(struct survey *survey);

/* Whether it has a change at or beneath that path in the jail. */
bool survey_has(const struct survey *survey, const char *path);
