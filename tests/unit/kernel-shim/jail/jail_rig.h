#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "protocol/ipc/jail_plan.h"

/* Plays the gateway and the shim to the real cellblock-jail and cellblock-init. */

enum {
    RIG_HOST_ID = 1900000077,
    RIG_ORDINARY_ID = 1900000078,
};

struct rig {
    char *scratch; /* a directory of the test's own, holding "workspace" */
    struct string_list paths;
    pid_t shim; /* a process that waits in a self-sandbox */
    int shim_pidfd;
    int shim_lifeline;
    pid_t init; /* 0 until the jail is built */
    int init_pidfd;
    int init_socket;
    int cgroup;            /* passed along when building, unless it is -1 */
    struct jail_plan plan; /* starts with the workspace */
    struct error error;    /* why the helper last refused */
    char *output;          /* what the last rig_run printed */
};

/* cmocka fixtures; the state is a struct rig. */
int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* Runs `tests` as this user and, if that is root, again as an ordinary one. For `main`. */
int rig_main(const struct CMUnitTest *tests, size_t count);

uid_t rig_host_id(void);

/* A path in the scratch directory. It lasts until the test ends. */
const char *rig_path(struct rig *rig, const char *name);

/* Runs a shell command on the host, in the scratch directory, and asserts that it succeeds. */
void rig_host(const struct rig *rig, const char *command);

bool rig_build(struct rig *rig);
bool rig_attach(struct rig *rig, const struct jail_mounts *mounts);

/* Sends init a request, and takes it over. `output`, unless -1, is standard output and error. */
void rig_send(const struct rig *rig, json_t *request, int output);
json_t *rig_receive(const struct rig *rig);

/* Runs a program in the jail, building that first if need be, and returns the exit code. Takes
 * over both arrays. */
int rig_run_argv(struct rig *rig, json_t *argv, json_t *env);
int rig_run(struct rig *rig, const char *command);

/* Asserts that a shell command succeeds in the jail and prints exactly `expected`. */
#define assert_prints(rig, command, expected)         \
    do {                                              \
        int code_ = rig_run(rig, command);            \
        assert_string_equal((rig)->output, expected); \
        assert_int_equal(code_, 0);                   \
    } while (0)

#define assert_contains(text, part)                          \
    do {                                                     \
        if (!strstr(text, part))                             \
            fail_msg("\"%s\" is not in \"%s\"", part, text); \
    } while (0)
