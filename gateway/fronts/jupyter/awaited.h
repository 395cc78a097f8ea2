#pragma once

#include "gateway/fronts/jupyter/registry.h"

/* A kernel that has been announced as starting while its environment is still being built, since
 * jupyter_server waits only so long for an answer. What its clients send is held, and the first
 * cell shows the progress. It becomes a served kernel with the same id, or else says why not. */
struct awaited;

/* Copies what it needs of `request`. */
struct awaited *awaited_new(struct registry *registry, const struct start_request *request,
                            struct error *err);
void awaited_free(struct awaited *awaited);
void awaited_clear(struct registry *registry);

/* Only those that `caller` may see. */
struct awaited *awaited_find(const struct registry *registry, const struct owner *caller,
                             const char *id);
void awaited_list(const struct registry *registry, const struct owner *caller, json_t *models);

json_t *awaited_model(const struct awaited *awaited);

/* Takes the call's request, unless it fails. */
bool awaited_admit(struct awaited *awaited, const struct call *call, struct error *err);

/* Both drop what is held. The second also tries again after a failure. */
void awaited_interrupt(struct awaited *awaited);
void awaited_restart(struct awaited *awaited);
