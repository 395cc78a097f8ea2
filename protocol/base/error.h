#pragma once

#include <stdbool.h>

#include "protocol/base/macros.h"

/* What went wrong, as far as a caller may need to tell cases apart. */
enum error_kind {
    ERROR_FAILED,      /* the host or the program is at fault */
    ERROR_INVALID,     /* the request is malformed */
    ERROR_NOT_FOUND,   /* it names something that does not exist */
    ERROR_FORBIDDEN,   /* policy refuses it */
    ERROR_CONFLICT,    /* it does not suit the present state */
    ERROR_TOO_LARGE,   /* it is past a stated limit */
    ERROR_UNAVAILABLE, /* it may succeed later */
    ERROR_OVER_QUOTA,  /* it may succeed once the caller holds less */
    ERROR_NO_SPACE,    /* the disk, or a share of it, is full */
    ERROR_UNSUPPORTED, /* it is well formed, and asks for what cellblock does not do */
};

/* Lives on the caller's stack. Long messages are cut, and always stay valid UTF-8. */
struct error {
    enum error_kind kind;
    int errnum; /* set by error_errno, otherwise 0 */
    char message[1024];
};

/* Each returns false, so that `return error_set(...)` reports and fails in one step. */
bool error_set(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);

/* Ends with the text of errno. An ERROR_FAILED or, for want of descriptors, ERROR_UNAVAILABLE. */
bool error_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* Puts what the caller was attempting in front of the message. */
bool error_wrap(struct error *err, const char *format, ...) PRINTF_LIKE(2);
