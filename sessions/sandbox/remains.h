#pragma once

#include <stdbool.h>

/* The processes of a sandbox that has been ended. Until they have gone, something may still be
 * writing to the workspace. */
struct remains;

struct remains *remains_new(void);
void remains_free(struct remains *remains);

/* Both borrow the pidfd, and accept -1. The second is for the one init, if any, that stays: it is
 * the other processes of its PID namespace that must go. */
void remains_add_process(struct remains *remains, int pidfd);
void remains_add_descendants(struct remains *remains, int init_pidfd);

/* Whether they all went within half a minute. It blocks; call it on any thread. */
bool remains_await(const struct remains *remains);
