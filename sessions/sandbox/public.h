#pragma once

/* Makes, limits, watches and ends a session's sandbox. Its kinds are behind backend.h. */

#include "sessions/sandbox/cleaner.h"               /* removes what sessions leave */
#include "sessions/sandbox/egress/sealed_secrets.h" /* as a record keeps them */
#include "sessions/sandbox/host.h"                  /* what all sandboxes share */
#include "sessions/sandbox/limits/death.h"          /* why a process ended */
#include "sessions/sandbox/limits/host_limits.h"    /* this host's means to limit */
#include "sessions/sandbox/limits/inspection.h"     /* for `cellblock doctor` */
#include "sessions/sandbox/limits/work_probe.h"     /* whether anything is working */
#include "sessions/sandbox/mounts_identity.h"       /* whether a jail is out of date */
#include "sessions/sandbox/port_call.h"             /* reaching a server inside */
#include "sessions/sandbox/remains.h"               /* processes yet to end */
#include "sessions/sandbox/sandbox.h"               /* one session's */
#include "sessions/sandbox/stored.h"                /* for the next gateway */
#include "sessions/sandbox/template/template.h"     /* warm starts */
