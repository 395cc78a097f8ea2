#pragma once

#include "gateway/fronts/jupyter/registry.h"

/* What /api/events/subscribe tells a token's clients. The events are jupyter_server's. */

/* To those who subscribed on that workspace. `source_path` may be NULL. */
void events_tell_of_contents(struct registry *registry, const char *owner, const char *workspace,
                             const char *action, const char *path, const char *source_path);

enum kernel_action {
    KERNEL_ACTION_START,
    KERNEL_ACTION_INTERRUPT,
    KERNEL_ACTION_RESTART,
    KERNEL_ACTION_SHUTDOWN,
};

/* To all the subscribers of the kernel's owner. */
void events_tell_of_kernel(const struct served *served, enum kernel_action action);
