#pragma once

#include "sessions/commands/internal.h"

/* Holds what commands keep to a limit for each session, and one for the gateway. */

/* Brings the sums up to date after a command has changed. */
void memory_count(struct command *command);

/* Takes a command out of the sums, before it is freed. */
void memory_discount(struct command *command);

/* Cuts output, and if need be forgets results, until both limits are met. */
void memory_enforce(struct roster *roster);
