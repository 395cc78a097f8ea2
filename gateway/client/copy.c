#include "gateway/client/copy.h"

#include <errno.h>

#include "gateway/client/console.h"
#include "gateway/client/interrupts.h"

void copy_report(struct copying *copying, const char *path, const struct error *err)
{
    if (err->errnum != ECANCELED)
        console_say("%s: %s", path, err->message);
    copying->has_failed = true;

    /* Every other entry would fail in the same way. */
    copying->must_stop |= err->errnum == ECONNRESET || err->kind == ERROR_NO_SPACE;
}

bool copy_goes_on(const struct copying *copying)
{
    return !copying->must_stop && interrupts_count() == 0;
}
