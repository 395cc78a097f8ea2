#pragma once

#include "sessions/services.h"

/* Removes what sessions leave in the state directory, off the loop. */

/* Takes over `init_pidfd`, which may be -1, and waits for that jail to empty first. */
void janitor_clear_session(struct services *services, const char *id, int init_pidfd);

/* Clears after a gateway that did not stop cleanly. Call it before the first session. */
void janitor_clear_leftovers(struct services *services);
