#pragma once

#include "gateway/server/cluster_options.h"

enum {
    SOURCE_MAX_ADDRESSES = 256
};

/* The engine's list of nodes. Each is an address, never a name, and appears once. Starts as {0}. */
struct source_list {
    struct egress_target *items;
    size_t count;
};

/* Blocks, so run it on a thread. Clear the list afterwards, whatever the result. */
bool source_read(const struct cluster_options *options, struct source_list *list,
                 struct error *err);

/* The part of that which reads a file's text. */
bool source_parse(struct bytes text, struct source_list *list, struct error *err);

bool source_is_same(const struct egress_target *a, const struct egress_target *b);
void source_list_clear(struct source_list *list);
