#pragma once

/* Queues cells, runs them and records them. */

#include "sessions/executions/barrier.h"        /* a turn with the kernels to oneself */
#include "sessions/executions/batch.h"          /* many in a row */
#include "sessions/executions/function_offer.h" /* functions that a caller offers */
#include "sessions/executions/history.h"        /* reading them back */
#include "sessions/executions/host_calls.h"     /* a cell's calls of those */
#include "sessions/executions/pending_writes.h" /* results that wait for disk space */
#include "sessions/executions/recovery.h"       /* those that the last gateway left */
#include "sessions/executions/replay.h"         /* rebuilding variables */
#include "sessions/executions/runner.h"         /* submitting and watching */
#include "sessions/executions/staging.h"        /* unseen code around a cell */
#include "sessions/executions/status.h"         /* as the API has it */
