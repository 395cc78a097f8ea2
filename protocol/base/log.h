#pragma once

#include <stdbool.h>

#include "protocol/base/macros.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

/* Accepts "debug", "info", "warning" and "error". */
bool log_level_parse(const char *name, enum log_level *level);
void log_set_level(enum log_level level);

/* Makes each line {"time", "level", "session"?, "message"}. */
void log_set_json(bool is_on);

/* Writes one line to standard error. `session` is the id that it concerns, or NULL. Control
 * characters are escaped, so a peer's text cannot forge a line or drive a terminal. */
void log_write(enum log_level level, const char *session, const char *format, ...) PRINTF_LIKE(3);

#define log_debug(session, ...) log_write(LOG_LEVEL_DEBUG, session, __VA_ARGS__)
#define log_info(session, ...) log_write(LOG_LEVEL_INFO, session, __VA_ARGS__)
#define log_warning(session, ...) log_write(LOG_LEVEL_WARNING, session, __VA_ARGS__)
#define log_error(session, ...) log_write(LOG_LEVEL_ERROR, session, __VA_ARGS__)
