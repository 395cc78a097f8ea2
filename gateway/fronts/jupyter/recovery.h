#pragma once

#include "gateway/fronts/jupyter/registry.h"

/* Keeps a session's names, stakes, bindings and clients among its settings, so that they outlast
 * the gateway, and its sleep. */
#define REGISTRY_SETTING "jupyter"

/* Call it whenever one of those has changed, with any kernel of the session. */
void registry_store(struct registry *registry, const struct kernel *kernel);

/* Brings back what an earlier gateway knew of the kernel, if anything. */
void registry_restore(struct served *first_name);
