#pragma once

#include "protocol/base/error.h"

/* What a client that waits for an execution is told if the result could not be stored. `cause` is
 * the watcher's error. */
struct error unsaved_explain(const struct error *cause);
