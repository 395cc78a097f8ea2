#pragma once

/* What a gateway keeps on disk: the state directory, its SQLite database and the audit log. */

#include "sessions/store/audit.h"        /* who did what */
#include "sessions/store/move_log.h"     /* moves between nodes */
#include "sessions/store/record.h"       /* a session's row */
#include "sessions/store/refusals.h"     /* what its proxy refused */
#include "sessions/store/state_dir.h"    /* the directory's layout */
#include "sessions/store/store.h"        /* statements and transactions */
#include "sessions/store/summary.h"      /* many rows, in brief */
#include "sessions/store/tarball_rows.h" /* the rows that move */
#include "sessions/store/vault.h"        /* what is kept encrypted */
