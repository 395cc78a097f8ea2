#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* Writes JSON values as a language's literals, so that no value can become code. */
struct dialect;

/* For a kernelspec's language. Fails, naming the languages that there are. */
const struct dialect *literal_dialect(const char *language, struct error *err);

/* What starts a comment that lasts to the end of the line. */
const char *literal_comment(const struct dialect *dialect);

/* Appends one line that gives the variable `name` a value, which is raw JSON (see json_raw.h).
 * Fails for a name that is no variable's, or a value that the language cannot hold. */
bool literal_assign(const struct dialect *dialect, struct bytes name, struct bytes value,
                    struct buffer *out, struct error *err);
