#pragma once

#include <stddef.h>

#include "protocol/base/macros.h"

/* Allocation that cannot fail: it ends the process when memory runs out. Use it only for sizes
 * that the program chose or has already checked against a limit. Release with free(). */

void *alloc_zeroed(size_t size) __attribute__((returns_nonnull));
void *alloc_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));

/* NULL stays NULL. */
char *alloc_string(const char *text);
char *alloc_substring(const char *text, size_t len) __attribute__((returns_nonnull));
char *alloc_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* Frees `*field` and stores a copy of `text` there. */
void alloc_replace(char **field, const char *text);

/* Passes `memory` through, or ends the process if a library returned NULL for it. */
void *alloc_check(void *memory) __attribute__((returns_nonnull));

void alloc_release(void *pointer_to_pointer);
#define AUTO_FREE CLEANUP(alloc_release)

/* Yields the pointer and leaves NULL behind, so that a cleanup spares it. */
#define TAKE(pointer)                           \
    ({                                          \
        __typeof__(pointer) taken_ = (pointer); \
        (pointer) = NULL;                       \
        taken_;                                 \
    })
