#pragma once

#include "gateway/client/job_options.h"

/* The session in which `run` or `exec` works, and the gateway that holds it. Starts as {0}. Close
 * it afterwards, whatever the result. */
struct job {
    const struct job_options *options;
    struct server server;
    char *path; /* "/v1/sessions/ID" */
    char *id;
};

/* Exit statuses, beside 0 and EXIT_USAGE. */
enum {
    EXIT_CODE_FAILED = 1,
    EXIT_KERNEL_DIED = 123,
    EXIT_TIMEOUT = 124,
    EXIT_NOT_RUN = 125, /* cellblock itself could not do its part */
};

#define JOB_EXIT_HELP                                                                      \
    "Exit status: 0 success, 1 the code failed, 2 bad usage, 123 the kernel died, 124 a\n" \
    "cell timed out, 125 cellblock itself failed."

/* Reaches the gateway, or starts one. From here on interrupts are put off. */
bool job_connect(struct job *job, const struct job_options *options, struct error *err);

/* Creates the session, unless the options name one. `kernel` may be NULL. `label` says what it is
 * for, to those who list sessions. */
bool job_open_session(struct job *job, const char *kernel, const char *label, struct error *err);

/* Deletes a session that it created and is not to keep. */
void job_close(struct job *job);
#define AUTO_JOB CLEANUP(job_close)

/* Reports why a job could not go on, and returns the exit status. */
int job_fail(const struct error *err);
