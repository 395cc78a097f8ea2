#pragma once

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* `unused`, because a variable that exists only to be cleaned up is in use. */
#define CLEANUP(function) __attribute__((cleanup(function), unused))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
