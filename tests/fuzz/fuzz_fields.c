/* The parsers of a line or less: what requests name, and what the host's small files hold. Each
 * takes every input. */

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "gateway/fronts/mcp/resources.h"
#include "host/process_level.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "sessions/commands/transcript.h"
#include "sessions/kernelspec/interpreter.h"
#include "sessions/policy/host_ids.h"
#include "sessions/sandbox/limits/counter.h"
#include "sessions/sandbox/limits/proc_scan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define YEAR_10000_US INT64_C(253402300800000000)

static void check_timestamp(const char *text)
{
    int64_t first;
    int64_t second;

    if (clock_parse(text, &first) && first >= 0 && first < YEAR_10000_US)
        assert(clock_parse(clock_format(first).text, &second) && first == second);
}

static void check_cursor(const char *text)
{
    struct transcript_cursor first;
    struct transcript_cursor second;

    if (!transcript_parse_cursor(text, &first))
        return;

    AUTO_FREE char *again =
        alloc_format("%" PRIu64 "-%" PRIu64, first.offsets[0], first.offsets[1]);
    assert(transcript_parse_cursor(again, &second) && memcmp(&first, &second, sizeof(first)) == 0);
}

/* An answer repeats the URI in JSON, unescaped. */
static void check_resource(const char *text)
{
    struct resource_address address = {0};
    struct error err;

    if (resources_parse_uri(bytes_of(text), &address, &err))
        assert(!text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789:/-?=")]);
}

static void check_interpreters(const char *text)
{
    AUTO_FREE char *program = interpreter_of_script(text);
    AUTO_FREE char *home = interpreter_home_of_venv(text);

    assert(!program || (program[0] && !strpbrk(program, " \t\r\n") && strstr(text, program)));
    assert(!home || (home[0] == '/' && !strchr(home, '\n')));
}

static void check_uid_map(const char *text)
{
    struct host_ids ids = {0};
    struct error err;

    assert(!host_ids_settle(&ids, 0, text, &err) || host_ids_take(&ids) != 0);
}

static void check_counters(const char *text)
{
    struct counters counters;

    snprintf(counters.text, sizeof(counters.text), "%s", text);
    assert(counters_get(&counters, "anon ") == 0 || strstr(text, "anon "));
}

/* A process chooses its name, and must gain no say in the figures that follow it. */
static void check_stat(const char *name)
{
    AUTO_FREE char *stat =
        alloc_format("7 (%s) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 3 0 99 0", name);

    assert(proc_scan_parse_load(stat).tasks == 3 && proc_scan_parse_load(stat).cpu_us == 0);
}

static void check_status(const char *text)
{
    AUTO_FREE char *status =
        alloc_format("Name:\t%.*s\nNSpid:\t7\nNSpgid:\t7\t1\n", (int)strcspn(text, "\n"), text);

    assert(!process_status_is_nested(status));
    assert(!process_status_is_nested(text) || strstr(text, "NSpid:"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = alloc_substring((const char *)data, size);

    check_timestamp(text);
    check_cursor(text);
    check_resource(text);
    check_interpreters(text);
    check_uid_map(text);
    check_counters(text);
    check_stat(text);
    check_status(text);
    return 0;
}
