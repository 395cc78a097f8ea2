#pragma once

#include <event2/event.h>

#include "kernel-shim/shim/unsent.h"
#include "protocol/base/rights.h"
#include "protocol/jupyter/message.h"

/* What a kernel's process and its children write to descriptors 1 and 2, past the kernel's own
 * messages. Under Jupyter that ends up in the server's log; here it is shown in the cell. */
struct console;

/* `on_text` gets "stdout" or "stderr", and text that ends on a whole character. `unsent` gets the
 * copies that a warm kernel writes. */
struct console *console_new(struct event_base *loop, struct unsent *unsent,
                            void (*on_text)(const char *stream, struct bytes text, void *context),
                            void *context);
void console_free(struct console *console);

/* Appends the process's standard output and error to `child_fds`. */
bool console_connect(struct console *console, struct rights *child_fds, struct error *err);

/* Text is passed on only from here, which leaves out start-up banners, and only if the kernel that
 * sent this kernel_info_reply does not publish the same text itself. */
void console_meet_kernel(struct console *console, const struct message *info);

/* Passes on what has been written so far. Call it before relaying an idle status. */
void console_end_cell(struct console *console);

void console_set_paused(struct console *console, bool paused);
void console_drain(struct console *console);

/* The end of all that was written, passed on or not. It may not be UTF-8. */
const char *console_last_output(const struct console *console);
