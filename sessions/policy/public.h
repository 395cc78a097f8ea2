#pragma once

/* What the operator allows: profiles, limits and owners. Nothing here enforces them. */

#include "sessions/policy/context.h"          /* what a session lends to its parts */
#include "sessions/policy/derived.h"          /* a profile with an environment */
#include "sessions/policy/home.h"             /* a client's paths, and "~" */
#include "sessions/policy/host_ids.h"         /* the uids lent to sessions */
#include "sessions/policy/image_policy.h"     /* the images that may be named */
#include "sessions/policy/isolation_policy.h" /* a second wall, and what it needs */
#include "sessions/policy/limits.h"           /* each limit, and its JSON */
#include "sessions/policy/network_policy.h"   /* the hosts that may be allowed */
#include "sessions/policy/owner.h"            /* a token's rights and caps */
#include "sessions/policy/profile.h"          /* a named policy */
#include "sessions/policy/secret_policy.h"    /* values that the proxy adds */
#include "sessions/policy/secrets.h"          /* paths that no sandbox may hold */
#include "sessions/policy/wishes.h"           /* an environment, from variables */
