#pragma once

#include <sys/queue.h>

#include "sessions/workspace/public.h"

/* Uploads in chunks, between their requests. One is dropped after ten silent minutes, and the
 * longest silent gives way when a token has 64. */

struct unfinished {
    struct draft *draft; /* NULL if there is none */
    int64_t last_chunk;
};

struct unfinished_list {
    struct event_base *loop;
    LIST_HEAD(, waiting_upload) uploads; /* the latest first */
};

struct unfinished unfinished_take(struct unfinished_list *list, const char *owner,
                                  const char *workspace, const char *path);

/* Takes over the upload's draft, if it has one. */
void unfinished_keep(struct unfinished_list *list, const char *owner, const char *workspace,
                     const char *path, struct unfinished *upload);

void unfinished_clear(struct unfinished_list *list);
