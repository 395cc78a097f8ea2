#pragma once

/* A session's kernels: starting them, their state, and cellblock's own questions to them. */

#include "sessions/kernel/handover.h"                 /* fitting a spare to a request */
#include "sessions/kernel/introspection/arrow.h"      /* a result, whole */
#include "sessions/kernel/introspection/introspect.h" /* variables and completion */
#include "sessions/kernel/introspection/python.h"     /* calling our helpers */
#include "sessions/kernel/introspection/sql.h"        /* SQL cells */
#include "sessions/kernel/introspection/table.h"      /* a result as rows */
#include "sessions/kernel/kernel.h"                   /* one, across restarts */
#include "sessions/kernel/kernel_set.h"               /* all of a session's */
#include "sessions/kernel/saved/transfer.h"           /* its state, to a file and back */
#include "sessions/kernel/seed.h"                     /* a frozen copy, to fork from */
#include "sessions/kernel/starter.h"                  /* its next process */
