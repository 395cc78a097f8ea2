#pragma once

/* A session's cells in the store. */

#include "sessions/notebook/cells.h"     /* editing */
#include "sessions/notebook/copy.h"      /* for a fork */
#include "sessions/notebook/import.h"    /* from an .ipynb file */
#include "sessions/notebook/notebook.h"  /* as running code sees it */
#include "sessions/notebook/picker.h"    /* the cells to run */
#include "sessions/notebook/reader.h"    /* with their outputs */
#include "sessions/notebook/state_log.h" /* what a replay would run */
