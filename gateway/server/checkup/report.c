#include "gateway/server/checkup/report.h"

#include <stdarg.h>
#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"

json_t *report_new(const char *profile)
{
    return json_pack("{sb ss ss s[] s[]}", "ok", true, "profile", profile, "checked_at",
                     clock_format(clock_wall_us()).text, "findings", "advice");
}

void report_add(json_t *report, const struct finding *finding, bool is_vital)
{
    json_array_append_new(json_object_get(report, "findings"),
                          json_pack("{ss sb so}", "name", finding->name, "on", finding->is_on,
                                    "detail", json_lossy_string(finding->detail)));
    if (is_vital && !finding->is_on)
        json_object_set_new(report, "ok", json_false());
}

void report_advise(json_t *report, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list args;

    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        text = NULL;
    va_end(args);
    json_array_append_new(json_object_get(report, "advice"), json_lossy_string(alloc_check(text)));
}
