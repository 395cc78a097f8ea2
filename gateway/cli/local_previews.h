#pragma once

#include "gateway/fronts/common/previews.h"
#include "gateway/server/runtime.h"

/* Previews for a command that has no server. Once they are opened, a free port of the loopback
 * serves them and nothing else, to links alone. */

struct previews *local_previews_new(struct runtime *runtime);

/* Does nothing if they are open already. */
bool local_previews_open(struct previews *previews, struct error *err);

/* Accepts NULL. */
void local_previews_free(struct previews *previews);
