#pragma once

#include <jansson.h>

#include "protocol/base/macros.h"
#include "sessions/sandbox/public.h"

/* What a checkup finds, as /v1/health gives it: {"ok", "profile", "checked_at", "findings",
 * "advice"}. It starts as ok. */
json_t *report_new(const char *profile);

/* One that is off and `is_vital` makes the report not ok. */
void report_add(json_t *report, const struct finding *finding, bool is_vital);

/* Lines for a terminal, without a last newline. */
void report_advise(json_t *report, const char *format, ...) PRINTF_LIKE(2);
