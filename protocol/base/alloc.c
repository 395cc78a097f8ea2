#include "protocol/base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *alloc_check(void *memory)
{
    if (!memory) {
        fputs("cellblock: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *alloc_zeroed(size_t size)
{
    return alloc_check(calloc(1, size ? size : 1));
}

void *alloc_resize(void *memory, size_t count, size_t size)
{
    return alloc_check(reallocarray(memory, count ? count : 1, size));
}

char *alloc_string(const char *text)
{
    return text ? alloc_check(strdup(text)) : NULL;
}

char *alloc_substring(const char *text, size_t len)
{
    char *copy = alloc_zeroed(len + 1);

    if (len > 0)
        memcpy(copy, text, len);
    return copy;
}

char *alloc_format(const char *format, ...)
{
    char *text = NULL;
    va_list args;

    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        text = NULL;
    va_end(args);
    return alloc_check(text);
}

void alloc_replace(char **field, const char *text)
{
    char *copy = alloc_string(text);

    free(*field);
    *field = copy;
}

void alloc_release(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}
