#pragma once

#include "protocol/base/error.h"

/* Where a gateway is. Starts as {0}. */
struct address {
    char *name;   /* for messages */
    char *base;   /* a URL with no slash at its end, to which "/v1/..." is added */
    char *socket; /* the unix socket to reach it through, or NULL */
    bool is_local;
};

/* Takes http://HOST[:PORT][/BASE], the same with https, HOST:PORT or unix:PATH. */
bool address_parse(const char *url, struct address *address, struct error *err);
void address_clear(struct address *address);

/* `text` as one segment of a path, or one value of a query. The caller frees it. */
char *address_escape(const char *text);

/* The reverse. NULL if that would hold a NUL. */
char *address_unescape(const char *text);
