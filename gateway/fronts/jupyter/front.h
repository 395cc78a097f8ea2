#pragma once

#include "gateway/server/front_options.h"
#include "gateway/server/keyring.h"
#include "gateway/server/router.h"
#include "sessions/session/public.h"

/* The Jupyter API: kernelspecs, kernels, their channels, and sessions. */
struct registry;

/* Adds its routes. Everything given must outlive it. */
struct registry *jupyter_front_new(struct event_base *loop, struct manager *manager,
                                   const struct jupyter_options *options,
                                   const struct keyring *keyring, struct router *router);

/* Only once every session has ended. */
void jupyter_front_free(struct registry *registry);
