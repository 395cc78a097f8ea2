#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

/* Shares a number of places among owners. One may take another only while it has fewer than are
 * free, so that it gets half of them at most, and some are left for the next. Set `places`, and
 * zero the rest. */
struct owner_slots {
    size_t places;
    size_t taken;
    LIST_HEAD(, portion) portions;
};

bool owner_slots_take(struct owner_slots *slots, const char *owner);
void owner_slots_give_back(struct owner_slots *slots, const char *owner);
