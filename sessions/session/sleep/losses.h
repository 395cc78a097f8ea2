#pragma once

#include "sessions/kernel/public.h"
#include "sessions/store/public.h"

struct session;

/* What a session lost in its sleep, and no kernel knows of. It stays among the record's settings
 * until the output of a cell has begun with it. */

/* `losses` is [{"kind", "name", "reason"?}]. The caller stores the record. */
void losses_add(const struct record *record, const json_t *losses);

/* For each new kernel of a session. */
void losses_follow_kernel(struct session *session, struct kernel *kernel);

void losses_forget(struct session *session);
