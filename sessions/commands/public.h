#pragma once

/* Programs and terminals that run in a session's sandbox, and their output. */

#include "sessions/commands/command.h"       /* starting and reading one */
#include "sessions/commands/command_table.h" /* all of a session's */
