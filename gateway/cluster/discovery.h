#pragma once

#include "gateway/server/cluster_options.h"

enum {
    DISCOVERY_MAX_ADDRESSES = 256
};

/* The engine's list of nodes. Each is an address, never a name, and appears once. Starts as {0}. */
struct discovery_list {
    struct egress_target *items;
    size_t count;
};

/* Blocks, so run it on a thread. Clear the list afterwards, whatever the result. */
bool discovery_read(const struct cluster_options *options, struct discovery_list *list,
                    struct error *err);

/* The part of that which reads a file's text. */
bool discovery_parse(struct bytes text, struct discovery_list *list, struct error *err);

bool discovery_is_same_address(const struct egress_target *a, const struct egress_target *b);
void discovery_list_clear(struct discovery_list *list);
