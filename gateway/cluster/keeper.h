#pragma once

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* An engine ends a task by killing its process group or its cgroup, and would take the sessions
 * with it. So the gateway's task is only a stand-in: the gateway itself is a child of the keeper,
 * which is a task that outlives upgrades, and which inherits the shims when a gateway exits.
 *
 * They meet at a socket in the state directory, which no jail can hold. Both block, and belong in a
 * process of their own. */

/* Runs gateways, one at a time, until SIGTERM or SIGINT. Then it stops the gateway, and kills what
 * is left of the sessions. */
bool keeper_serve(const char *state_dir, struct error *err);

/* Has the keeper run this program with `arguments`, and with our environment, directory and
 * standard descriptors. Signals are passed on, and it is killed if we are. Returns its exit status
 * as a shell would give it, or -1. */
int keeper_stand_in(const char *state_dir, const struct string_list *arguments, struct error *err);
