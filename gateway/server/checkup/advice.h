#pragma once

#include "gateway/server/checkup/checkup.h"
#include "sessions/sandbox/public.h"

/* Each adds to a report what this host's operator can do. */

void advice_on_limits(json_t *report, const struct checkup_plan *plan,
                      const struct inspection *inspection);
void advice_on_failure(json_t *report, const char *why);
