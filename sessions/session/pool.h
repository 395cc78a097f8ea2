#pragma once

#include "sessions/session/manager.h"

/* Spare sessions. Each has a kernel that has started and never run a user's code, or else only a
 * jail, for a request that no such kernel suits. There is a group for each profile, kernelspec and
 * set of limits that has been asked for. It refills one session at a time, while no other kernel is
 * starting. Spares have no record, and count towards no cap. */
struct pool;

/* `on_empty` runs when, after pool_close, the last spare has gone. */
struct pool *pool_new(struct manager *manager, void (*on_empty)(void *context), void *context);
void pool_free(struct pool *pool);

/* Begins to fill a group, if the profile has a pool. */
void pool_fill(struct pool *pool, struct profile *profile, const char *spec_name);

/* A spare that suits the request, or NULL. The pool stocks up for more requests like it. */
struct session *pool_offer(struct pool *pool, const struct session_request *request,
                           const struct limits *limits);

/* Takes the one that was just offered. Follow it with session_open. */
void pool_take(struct pool *pool, const struct session *offered);

/* For a spare that is being freed. */
void pool_count_end(struct pool *pool);

/* Replaces the spares of a profile and kernelspec. `context` is the pool. */
void pool_renew(const struct profile *profile, const char *spec_name, void *context);

/* Drops the groups of one profile. */
void pool_forget(struct pool *pool, const struct profile *profile);

/* Drops every group, with its spares. */
void pool_clear(struct pool *pool);

void pool_close(struct pool *pool);
bool pool_is_empty(const struct pool *pool);
