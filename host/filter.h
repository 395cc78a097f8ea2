#pragma once

#include <seccomp.h>
#include <stddef.h>

#include "protocol/base/error.h"

/* Seccomp filters as tables. */

enum {
    FILTER_ALLOW = 0,
    FILTER_PRETEND = -1, /* succeeds without doing anything */
    FILTER_ASK = -2,     /* waits for the answer of whoever has the filter's listener */
    FILTER_MAX_CONDITIONS = 2,
};

/* Gives `answer`, which is one of those three or an errno, when all the conditions hold. */
struct filter_rule {
    const char *calls; /* names with spaces between; those that this CPU lacks are skipped */
    int answer;
    struct scmp_arg_cmp when[FILTER_MAX_CONDITIONS];
};

// clang-format off
#define ARG_IS(index, value) {(index), SCMP_CMP_EQ, (value), 0}
#define ARG_IS_NOT(index, value) {(index), SCMP_CMP_NE, (value), 0}
#define ARG_ABOVE(index, value) {(index), SCMP_CMP_GT, (value), 0}
#define ARG_BITS(index, mask, value) {(index), SCMP_CMP_MASKED_EQ, (mask), (value)}
// clang-format on
#define ARG_HAS(index, bits) ARG_BITS(index, bits, bits)

/* Linux reads only the low half of an int, so a refusal must ignore the high half too. */
#define ARG_INT_IS(index, value) ARG_BITS(index, 0xffffffffU, value)

/* Adds a filter to this thread for good. `otherwise` answers calls that match no rule; calls of a
 * foreign ABI get ENOSYS. */
bool filter_load(const struct filter_rule *rules, size_t count, int otherwise, struct error *err);

/* Adds one that has FILTER_ASK and allows all else. Returns its listener, or -1: with `errnum`
 * EBUSY if an earlier filter has one. */
int filter_load_asking(const struct filter_rule *rules, size_t count, struct error *err);

/* A filter as BPF instructions in hexadecimal, for another process to load. The caller frees
 * it. */
char *filter_export(const struct filter_rule *rules, size_t count, int otherwise,
                    struct error *err);
