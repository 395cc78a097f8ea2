#pragma once

#include "gateway/client/remote_path.h"

/* Copies a file or a folder to or from a server. A link is followed only if it is the top. Each
 * file arrives whole or not at all, and a folder joins one that is there. */

/* Starts as {0}. What goes wrong with one entry is said, and the rest is still copied. */
struct copying {
    bool has_failed;
    bool must_stop;
};

enum {
    COPY_MAX_DEPTH = 128
};

void copy_upload(struct copying *copying, const char *from, const struct remote_path *to);
void copy_download(struct copying *copying, const struct remote_path *from, const char *to);

/* For those two. */
void copy_report(struct copying *copying, const char *path, const struct error *err);
bool copy_goes_on(const struct copying *copying);
