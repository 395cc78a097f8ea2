#pragma once

#include "protocol/base/bytes.h"

/* Splits HTML into tags and text. It takes any bytes, allocates nothing, and is linear in their
 * number. Comments and declarations are passed over. */

enum html_kind {
    HTML_TEXT,     /* may hold character references */
    HTML_RAW_TEXT, /* what a script, a style or their like holds */
    HTML_START,
    HTML_END,
};

struct html_token {
    enum html_kind kind;
    char name[16];     /* of a tag, in lower case; empty if it is longer */
    struct bytes text; /* or a tag's attributes */
    bool closes_itself;
};

/* `struct html_reader reader = {.rest = html};` */
struct html_reader {
    struct bytes rest;
    const char *raw_element;
};

bool html_next(struct html_reader *reader, struct html_token *token);

/* Finds an attribute of a start tag. Its value may hold character references. */
bool html_attribute(const struct html_token *tag, const char *name, struct bytes *value);
