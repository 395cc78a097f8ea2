#pragma once

#include "gateway/server/router.h"
#include "sessions/session/public.h"
#include "sessions/store/public.h"
#include "sessions/workspace/public.h"

/* Who may make each kind of call, and how its errors are worded. */

/* Takes a token of the gateway's as X-API-Key. */
extern const struct dialect e2b_control;

/* Each takes a key of that scope, for what the route's first parameter names: see scoped_key.h. */
#define VOLUME_SCOPE "volume"
#define UPLOAD_SCOPE "upload"
extern const struct dialect e2b_volume;
extern const struct dialect e2b_upload; /* of a template's files */

/* These take a sandbox's id and its own token. A call's `subject` is the lease, whose session is
 * running, and its `caller` is the sandbox's owner. */
extern const struct dialect e2b_sandbox;
extern const struct dialect e2b_transfer; /* also takes a signed URL */
extern const struct dialect e2b_unary_rpc;
extern const struct dialect e2b_streaming_rpc;

/* For calls in the last four. */
struct session *e2b_session(const struct call *call);
struct workspace e2b_workspace(const struct call *call);
struct audit_subject e2b_audit_subject(const struct call *call);
