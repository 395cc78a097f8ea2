#pragma once

/* Executions' outputs in the store, which notebooks show too. */

#include "sessions/outputs/displays.h"      /* display ids, and their updates */
#include "sessions/outputs/output_cursor.h" /* reading them as nbformat */
#include "sessions/outputs/output_rows.h"   /* reading them as messages */
#include "sessions/outputs/recording.h"     /* writing them */
#include "sessions/outputs/sharing.h"       /* those that a fork shows */
