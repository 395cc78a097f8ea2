#pragma once

#include "protocol/base/buffer.h"
#include "sessions/kernel/introspection/query.h"

/* Calls into kernel-shim/python/. A call carries the source that it needs, so nothing is installed,
 * and a kernel that has restarted needs no preparing. */

enum python_module {
    PYTHON_TABLE,
    PYTHON_RELATION_DISPLAY,
    PYTHON_SQL,
    PYTHON_VARIABLES,
    PYTHON_FORMATS,
    PYTHON_TRANSFER,
    PYTHON_ARROW,
};

/* Appends an expression, on one line of ASCII, whose value is the module. It binds no name. */
void python_add_module(struct buffer *out, enum python_module module);

/* Appends a bytes literal in ASCII, which IPython's rewriting of prompts and magics cannot touch.
 */
void python_add_literal(struct buffer *out, struct bytes text);

/* Has `call`, such as "describe(1, 2)", evaluated in `module`, as query_send would send it. */
struct query *
python_ask(struct kernel *kernel, enum python_module module, const char *call, double timeout_s,
           void (*done)(const struct message *reply, const struct error *err, void *context),
           void *context, struct error *err);

/* Appends the text of the value that the call gave. It is the kernel's, and unchecked. */
bool python_read_answer(const struct message *reply, struct buffer *out, struct error *err);
