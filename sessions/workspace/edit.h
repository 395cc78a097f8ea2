#pragma once

#include "sessions/workspace/replacement.h"
#include "sessions/workspace/workspace.h"

/* Makes a replacement in a file, which is then stored as an upload is, with its attributes. The
 * edits of one workspace take turns, in order, and one starts over if anything else changes its
 * file meanwhile. */
struct file_edit;

struct edit_result {
    const char *path; /* as in struct file_entry */
    struct replacement_result replaced;
    size_t other_names; /* its hard links, which keep the old text */
};

/* It copies `wish`. `done` gets a result or an error, which last only for the call, and that ends
 * the edit. */
struct file_edit *file_edit_start(const struct workspace *workspace, const char *path,
                                  const struct replacement *wish,
                                  void (*done)(void *context, const struct edit_result *result,
                                               const struct error *err),
                                  void *context, struct error *err);

/* `done` will not run, but the file may still change. */
void file_edit_cancel(struct file_edit *edit);
