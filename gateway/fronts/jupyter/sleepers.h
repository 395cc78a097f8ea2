#pragma once

#include "gateway/fronts/jupyter/registry.h"

/* The kernels of sessions that are asleep. To a Jupyter client they are idle kernels under their
 * old ids, with their old bindings. They are read from the store, and cost no memory. */

/* Starts as {0}. */
struct sleeper {
    struct found found;
    json_t *kernel;  /* borrowed from the record: its entry in the manifest, */
    json_t *name;    /* what recovery.h stored of the name, if anything, */
    json_t *binding; /* and of the binding, if that is what was sought */
    const char *id;  /* the name's */
};

void sleeper_clear(struct sleeper *sleeper);
#define AUTO_SLEEPER CLEANUP(sleeper_clear)

/* Stores the ids by which the session's kernels and bindings can be found once it sleeps. */
void sleepers_note(struct registry *registry, const struct session *session);
void sleepers_forget(struct registry *registry, const struct session *session);

/* Each finds only what `caller` may see. */
bool sleeper_find_kernel(const struct registry *registry, const struct owner *caller,
                         const char *id, struct sleeper *sleeper);
bool sleeper_find_binding(const struct registry *registry, const struct owner *caller,
                          const char *id, struct sleeper *sleeper);

json_t *sleeper_model(const struct sleeper *sleeper);
json_t *sleeper_binding_model(const struct sleeper *sleeper);

/* Each appends models, of the caller's latest sleepers that a Jupyter client started or joined. */
void sleepers_list_kernels(const struct registry *registry, const struct owner *caller,
                           json_t *models);
void sleepers_list_bindings(const struct registry *registry, const struct owner *caller,
                            json_t *models);

/* A new model of the caller's binding for that path, among those, or NULL. */
json_t *sleepers_find_path(const struct registry *registry, const struct owner *caller,
                           const char *path);

/* For a handler of a call about a kernel or a binding, which has to be awake. Returns true if it
 * is, or if there is none. Otherwise `*is_handled` is what the handler must return; `again` may run
 * later. */
bool sleepers_wake(const struct call *call, const char *id,
                   bool (*again)(const struct call *call, struct error *err), bool *is_handled,
                   struct error *err);

/* Answers the call. The kernel's variables go, and the session's files stay. */
bool sleeper_delete(const struct call *call, const struct sleeper *sleeper,
                    bool (*again)(const struct call *call, struct error *err), struct error *err);
