#pragma once

#include "gateway/cli/limit_flags.h"

/* What `cellblock lab` was asked for. Any text may be NULL. */
struct lab_options {
    const char *listen, *profile, *image, *config, *state_dir, *url, *workspace, *token_file;
    struct string_list with;
    struct string_list mounts;
    struct limit_flags limits;
    bool has_no_browser;
    bool skips_backup;
};

/* Where one folder's, or one remote workspace's, state is kept beneath `state_dir`. The caller
 * frees it. */
char *lab_state_path(const char *state_dir, const char *key);

/* The part of a plan (see lab_process.h) that is the same with and without a folder. `own_dir` is
 * from lab_state_path. NULL if a text is not UTF-8. */
json_t *lab_plan_new(const struct lab_options *options, const char *state_dir, const char *own_dir,
                     const char *title, struct error *err);

/* Sets one of JupyterLab's variables, unless `value` is NULL or empty. */
void lab_plan_set_variable(json_t *plan, const char *name, const char *value);
