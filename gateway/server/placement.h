#pragma once

#include <stdint.h>

#include "protocol/base/buffer.h"

/* How a route tells a cluster which node should answer. A gateway on its own ignores it. */

struct call;

/* What a node may hold under a name that bears no tag. Nodes send these words to each other. */
#define HOLDING_WORKSPACE "workspace"
#define HOLDING_SNAPSHOT "snapshot"
#define HOLDING_KEY "key" /* a session's idempotency key; MCP's default sessions have one */
#define HOLDING_NOTEBOOK "notebook" /* the path of a binding */

/* What to do when no node that answers holds a name, but one that does not answer might. */
enum doubt {
    DOUBT_IGNORED,
    DOUBT_REFUSES_IF_LIKELY, /* if that node would have been the first choice */
    DOUBT_REFUSES_IF_RETRY,  /* unless the nodes that answer can tell that the name is new */
    DOUBT_REFUSES,
};

enum destination_kind {
    DESTINATION_HERE,
    DESTINATION_ID,     /* the node whose tag `name` starts with */
    DESTINATION_HOLDER, /* the one that holds the caller's `name`; with no name, the emptiest */
    DESTINATION_SIGNER, /* the one whose sandbox signed the URL */
    DESTINATION_EVERY_NODE,
};

struct destination {
    enum destination_kind kind;
    char *name;          /* whoever asked frees it */
    const char *holding; /* for a holder: which sort of name it is */
    enum doubt doubt;    /* for a holder */
    /* For a holder, or NULL: an id whose node must answer, and then only if no other holds `name`.
     * It lasts as long as the request. */
    const char *bound_to;
    struct bytes rpc_id; /* within the body of a request whose errors must be JSON-RPC */
};

/* How a list is laid out, so that those of several nodes can be merged. */
struct listing_form {
    const char *items;  /* the member that holds the array, beside "next"; NULL for a bare one */
    const char *cursor; /* the parameter that asks for a later page; NULL if there are no pages */
    int64_t default_page;
    int64_t max_page;
    const char *next_header; /* where a bare array's cursor goes */
    bool is_status;          /* no list at all, but Jupyter's totals */
};

/* It has either `locate` or `listing`. */
struct placement {
    /* The call has no parsed body. What is malformed should go to some node all the same, to be
     * refused in the front's own words. */
    struct destination (*locate)(const struct call *call, struct bytes body);
    bool reads_body;      /* otherwise `body` is empty, and the real one is streamed to the node */
    bool is_checked_late; /* only the node that answers can tell who is calling */

    const struct listing_form *listing;
};
