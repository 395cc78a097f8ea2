#pragma once

#include <stdbool.h>

/* Names that are no part of a project. Each function takes one name, without a slash. */

/* What cellblock itself makes for a moment in a host's folder starts with this. */
#define NAMES_OWN_PREFIX ".cellblock-"

/* Whether some file system would take it for ".git": in another case, with characters that macOS
 * ignores, or in one of Windows' other spellings. */
bool name_is_git(const char *name);

/* Whether a tool makes it again whenever it is missing, as Python does __pycache__. */
bool name_is_cache(const char *name);
