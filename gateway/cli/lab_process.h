#pragma once

#include <jansson.h>

#include "protocol/base/error.h"

/* JupyterLab, as clients/python/cellblock/jupyter/_lab.py runs it. Its descriptor 3 is a socket,
 * on which it reads one line: its plan, as JSON. If the plan has a "folder", it writes a byte there
 * once it serves, and quits when the socket closes. */

/* The Python of the JupyterLab that comes with cellblock, or else of the one on PATH. The caller
 * frees it. */
char *lab_process_find_python(struct error *err);

/* Starts as LAB_PROCESS_NONE. */
struct lab_process {
    int link;
    int pidfd;
};

#define LAB_PROCESS_NONE        \
    {                           \
        .link = -1, .pidfd = -1 \
    }

/* It gets a session of its own, so that Ctrl-C reaches only this process. */
bool lab_process_start(struct lab_process *process, const char *python, const json_t *plan,
                       struct error *err);

/* Has it quit, and waits for that. Returns whether it had come to serve. */
bool lab_process_end(struct lab_process *process);

/* Replaces this process. Returns only if that fails. */
void lab_process_become(const char *python, const json_t *plan, struct error *err);
