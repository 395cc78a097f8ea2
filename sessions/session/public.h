#pragma once

/* Joins the parts into sessions, and offers the operations that every front calls. Begin with
 * ops.h. */

#include "sessions/session/follower.h"           /* waiting for an execution or a command */
#include "sessions/session/fork/pause.h"         /* for a front's own timers */
#include "sessions/session/manager.h"            /* all of a gateway's sessions */
#include "sessions/session/meters.h"             /* totals for the metrics */
#include "sessions/session/move/arrival.h"       /* taking one from another node */
#include "sessions/session/move/departure.h"     /* giving one to another node */
#include "sessions/session/ops.h"                /* create, resume, execute, stop, fork */
#include "sessions/session/ops/clone.h"          /* starting from a repository */
#include "sessions/session/ops/coding.h"         /* editing and searching files */
#include "sessions/session/ops/input_files.h"    /* files that come with the request */
#include "sessions/session/ops/pending.h"        /* an operation under way */
#include "sessions/session/ops/ports.h"          /* the servers in its jail */
#include "sessions/session/ops/provide.h"        /* packages, before a creation */
#include "sessions/session/ops/review.h"         /* the changes in cow mounts */
#include "sessions/session/ops/shell.h"          /* sessions without a kernel */
#include "sessions/session/ops/system.h"         /* /tmp, and feigning root */
#include "sessions/session/recovery/adoption.h"  /* from one gateway to the next */
#include "sessions/session/session.h"            /* what may be asked of one */
#include "sessions/session/sleep/saved.h"        /* what a sleeping one keeps */
#include "sessions/session/sleep/sleep.h"        /* for a front's own timers */
#include "sessions/session/sleep/waking.h"       /* whether it is on its way back */
#include "sessions/session/snapshot/snapshots.h" /* finding and listing them */
