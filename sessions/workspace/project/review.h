#pragma once

#include "sessions/workspace/project/survey.h"
#include "sessions/workspace/workspace.h"

/* A client's request about the changes in a session's views, running or stopped. It takes its turn
 * among the file operations of workspace.h. */
struct review;

#define REVIEW_MAX_PATCH_BYTES ((int64_t)(256 * MIB))

enum {
    REVIEW_MAX_PATHS = 1000
};

enum review_action {
    REVIEW_LIST,
    REVIEW_PATCH,   /* for git, so its changes must all be in one view */
    REVIEW_PREVIEW, /* as a patch that omits binary files, and says which view each part is of */
    REVIEW_APPLY,
};

struct review_request {
    enum review_action action;

    /* Files or directories; NULL for all. One that is relative starts from the session's only view,
     * or else from its home. To apply a path that has no change is an ERROR_INVALID. */
    const struct string_list *paths;
};

/* It lasts only for the call. */
struct review_result {
    const struct survey *survey;
    int patch_fd; /* a file without a name, or -1 */
    int64_t patch_bytes;
};

struct review_handlers {
    /* Asked once the views have been read: had they been deleted meanwhile, their files would
     * pass for changes. */
    bool (*check_session)(void *context, struct error *err);

    /* Gets a result or an error, and that ends the review. */
    void (*on_done)(void *context, const struct review_result *result, const struct error *err);
};

/* Takes over `views`, whatever the result. */
struct review *review_start(const struct workspace *workspace, struct views views,
                            const struct review_request *request,
                            const struct review_handlers *handlers, void *context,
                            struct error *err);

/* No handler runs. An apply that has begun to write goes on to its end. Accepts NULL. */
void review_cancel(struct review *review);
