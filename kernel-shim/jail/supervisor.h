#pragma once

#include "protocol/ipc/jail_plan.h"

/* A jail's supervisor makes, on its behalf, the calls that are safe only in a way that a filter
 * cannot check: see jail_filter_load_supervised. It is a process outside the jail, which ends when
 * the last one under its filters has, the session's forks included.
 *
 * These steps come in order. `link` is a socket to it; closing that before the last step ends it.
 */

/* Before joining the session's namespaces. Returns `link`, or -1. */
int supervisor_start(const struct jail_plan *plan, struct error *err);

/* From within the session's user namespace, which it then enters too. */
bool supervisor_join_namespace(int link, struct error *err);

/* Gives it the `listener` of init's filter, and `inbox`: a datagram socket at which templates'
 * children leave those of theirs. Both are borrowed. Fails if it could not confine itself. */
bool supervisor_begin(int link, int listener, int inbox, struct error *err);
