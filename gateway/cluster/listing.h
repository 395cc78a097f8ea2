#pragma once

#include "gateway/cluster/forward.h"

/* Names the nodes that a listing lacks, separated by commas. */
#define LISTING_SILENT_HEADER "Cellblock-Silent-Nodes"

/* How a front's list is laid out. */
struct listing_form {
    const char *items;  /* the member that holds the array, beside "next"; NULL for a bare one */
    const char *cursor; /* the parameter that asks for a later page; NULL if there are no pages */
    int64_t default_page;
    int64_t max_page;
    const char *next_header; /* where a bare array's cursor goes */
    bool is_status;          /* no list at all, but Jupyter's totals */
};

/* Answers with the items of each node in turn, in the order of their tags. A cursor is a tag, a
 * '-', and that node's own cursor. `form` is static. */
void listing_start(const struct forward *forward, const struct listing_form *form);
