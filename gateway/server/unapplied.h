#pragma once

#include "sessions/policy/public.h"

/* The folder, in a command's own state directory, for changes that nobody applied. */
#define UNAPPLIED_FOLDER "changes"

/* The sessions of a command that needs no server end with it. This saves what they have changed in
 * their views, as a patch for each. With `is_own`, it says on standard error how to apply them. */
void unapplied_save(const char *directory, const struct profiles *profiles, bool is_own);
