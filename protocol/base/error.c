#include "protocol/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "protocol/base/utf8.h"

__attribute__((format(printf, 3, 0))) static void compose(struct error *err, const char *cause,
                                                          const char *format, va_list args)
{
    char text[sizeof(err->message)];

    vsnprintf(text, sizeof(text), format, args);
    if (*cause) {
        size_t len = strlen(text);
        snprintf(text + len, sizeof(text) - len, ": %s", cause);
    }
    utf8_mask_invalid(text);
    memcpy(err->message, text, strlen(text) + 1);
}

bool error_set(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    compose(err, "", format, args);
    va_end(args);
    err->kind = kind;
    err->errnum = 0;
    return false;
}

bool error_errno(struct error *err, const char *format, ...)
{
    int errnum = errno;
    va_list args;

    va_start(args, format);
    compose(err, strerror(errnum), format, args);
    va_end(args);
    err->kind = errnum == EMFILE || errnum == ENFILE ? ERROR_UNAVAILABLE : ERROR_FAILED;
    err->errnum = errnum;
    return false;
}

bool error_wrap(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    compose(err, err->message, format, args);
    va_end(args);
    return false;
}
