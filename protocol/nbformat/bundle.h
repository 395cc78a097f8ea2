#pragma once

#include "protocol/base/json_raw.h"

/* A MIME bundle is an object that holds one thing in several formats, each under its media type.
 * All values here are raw JSON (see json_raw.h). */

enum {
    /* For any value that a user or kernel supplies. Python's nbformat recurses over a notebook,
     * and runs out of stack a few hundred levels down. */
    NBFORMAT_MAX_DEPTH = 128,
};

struct bundle_type {
    char text[256];
};

/* Fails unless `key` is printable ASCII that fits, and so is safe in an HTTP header. */
bool bundle_type_read(struct bytes key, struct bundle_type *type);

/* Whether items of that type are any JSON value. All others are text. */
bool bundle_type_is_json(const char *type);

/* Whether `value` is text as nbformat keeps it: a string, or a list of strings to be joined. */
bool bundle_is_text(struct bytes value);

/* Appends such text as one string. */
void bundle_add_joined(struct bytes text, struct buffer *out);

/* Appends a valid bundle, with each text as one string. Where text is due, another value becomes
 * its JSON text. Items with an unreadable type, or nested too deeply, are left out. */
void bundle_write(struct bytes bundle, struct buffer *out);

/* Appends what an item of a valid bundle would be as a file. Returns false, having appended the
 * text as it stands, if it should be base64 and is not. */
bool bundle_decode(const char *type, struct bytes item, struct buffer *out);
