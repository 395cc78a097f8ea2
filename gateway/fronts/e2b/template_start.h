#pragma once

#include "gateway/fronts/e2b/lease.h"

/* What a template does for each of its sandboxes. `facts` are those of a template_plan, and may be
 * NULL. */

/* Sets the default user and working directory. */
void template_apply_terms(const json_t *facts, struct lease_terms *terms);

/* Runs the start command and waits for the ready command. Then it answers a call that created the
 * session, which has its lease. If that fails, or the client leaves, the session is deleted. */
bool template_start_sandbox(const struct call *call, struct session *session, const json_t *facts,
                            struct error *err);
