#pragma once

#include <llhttp.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/egress/control.h"

struct proxy_field {
    struct buffer name;
    struct buffer value;
};

/* Collects the head of a request or a response. A head is never relayed as it came: it is written
 * afresh from its parts, so that its receiver cannot read it otherwise than the proxy did. */
struct proxy_head {
    llhttp_t parser; /* after a request's head, goes on to the body */
    llhttp_settings_t settings;
    struct buffer line;  /* not yet ended, and so not yet parsed */
    struct buffer start; /* the request's target, or the response's reason phrase */
    struct proxy_field fields[EGRESS_MAX_HEAD_FIELDS + 1]; /* the last shows the overflow */
    size_t field_count;
    size_t size_bytes;
    bool complete;
};

/* `head` must not move afterwards. */
void proxy_head_init(struct proxy_head *head, llhttp_type_t type);
void proxy_head_clear(struct proxy_head *head);

/* Takes bytes from the front of `*input` until the head is complete. Fails with ERROR_INVALID or
 * ERROR_TOO_LARGE. */
bool proxy_head_feed(struct proxy_head *head, struct bytes *input, struct error *err);

/* How many fields have this name. `*value` gets the last one's value. */
size_t proxy_head_find(const struct proxy_head *head, const char *name, struct bytes *value);

/* Removes every field that has this name. */
void proxy_head_remove(struct proxy_head *head, const char *name);

/* Appends the fields that are meant for the far end. It leaves out those that concern one hop or a
 * proxy, and Host. Content-Length and Transfer-Encoding always stay. */
void proxy_head_write_fields(const struct proxy_head *head, struct buffer *out);
