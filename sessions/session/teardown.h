#pragma once

#include <sys/queue.h>

#include "sessions/sandbox/public.h"
#include "sessions/store/public.h"

/* Follows each session that has ended until the last of its processes has gone, and then deletes it
 * if it was to be kept only for its files and has none. */
struct teardowns;
struct archive;
struct cleaner;

/* `on_finish` runs each time that a session is gone, or can be run again. */
struct teardowns *teardowns_new(struct event_base *loop, const struct state_dir *state,
                                const struct cleaner *cleaner, struct archive *archive,
                                int64_t reserve_bytes, void (*on_finish)(void *context),
                                void *context, struct error *err);

/* Finishes those that are under way. */
void teardowns_free(struct teardowns *all);

enum teardown_fate {
    TEARDOWN_KEPT,
    TEARDOWN_KEPT_FOR_FILES,
    TEARDOWN_DELETED, /* already */
};

/* Takes over `remains`. */
void teardown_begin(struct teardowns *all, const struct record *record, enum teardown_fate fate,
                    struct remains *remains);

/* With NULL, whether any session's is. */
bool teardown_is_under_way(const struct teardowns *all, const char *id);

/* A wait for a session that is ending. It lives in whatever waits: set the first two members, and
 * zero the rest. */
struct end_wait {
    /* `err` is NULL unless some process will not end. */
    void (*done)(const struct error *err, void *context);
    void *context;
    struct uuid id;
    LIST_ENTRY(end_wait) entry;
    bool is_waiting;
};

/* The session's teardown must be under way, or sure to come. */
void teardown_await(struct teardowns *all, const char *id, struct end_wait *wait);

/* It is not coming after all: fails the waits for it. */
void teardown_call_off(const struct teardowns *all, const char *id, const struct error *err);

/* Accepts one that is not waiting. */
void end_wait_cancel(struct end_wait *wait);
