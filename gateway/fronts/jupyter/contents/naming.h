#pragma once

#include "gateway/fronts/jupyter/contents/task.h"

/* Names for what is new: "Untitled.ipynb", "Untitled1.ipynb" and so on. None replaces anything,
 * even if requests race. Each result is the path that was taken, which the caller frees. */

struct naming {
    const char *folder;
    const char *name;   /* the first choice */
    const char *insert; /* what goes before the number */
};

/* The draft was begun in the same folder. */
char *naming_store(struct task *task, struct naming naming, struct draft *draft,
                   struct draft_ending ending, struct error *err);
char *naming_make_directory(struct task *task, struct naming naming, struct error *err);

/* One that is free at this moment, at which to begin a draft. */
char *naming_find_free(struct task *task, struct naming naming, struct error *err);
