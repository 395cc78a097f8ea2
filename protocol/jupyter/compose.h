#pragma once

#include "protocol/jupyter/message.h"

/* Messages that cellblock writes itself. `parent` is a header, or {}; `content` is an object. */

/* Whose name they bear. JupyterLab discards messages that it has not finished handling as soon as
 * one arrives under another session name, so ours must borrow the kernel's. Starts as {0}. */
struct author {
    char session[128]; /* escaped for JSON */
};

/* Takes on the session name of `message`. */
void author_follow(struct author *author, const struct message *message);

struct message *compose_message(const struct author *author, enum channel channel, const char *type,
                                struct bytes parent, struct bytes content);

struct message *compose_status(const struct author *author, struct bytes parent, const char *state);

struct message *compose_stream(const struct author *author, struct bytes parent, const char *name,
                               struct bytes text);

/* A line on standard error that says it comes from cellblock. */
struct message *compose_notice(const struct author *author, struct bytes parent, const char *format,
                               ...) PRINTF_LIKE(3);

/* What a notice is about, for whoever records it. It travels in the metadata. */
#define MARK_LEFT_OUT "left_out"
#define MARK_DEADLINE "deadline"

/* Consumes `notice`. */
struct message *compose_mark(struct message *notice, const char *mark);
bool compose_has_mark(const struct message *message, const char *mark);

/* Everything that a client waits for after a request that the kernel will never answer. Passes
 * `deliver` an error output (for code), a reply (if one is due) and an idle status, in that order.
 * With NULL for `ename` the reply says "aborted", and there is no error. */
void compose_failure(const struct author *author, enum channel channel, struct bytes request_header,
                     const char *ename, const char *evalue,
                     void (*deliver)(struct message *message, void *context), void *context);
