#pragma once

#include "gateway/fronts/jupyter/ws_clients.h"
#include "gateway/server/keyring.h"
#include "gateway/server/router.h"
#include "protocol/base/id_index.h"
#include "protocol/base/uuid.h"
#include "sessions/session/public.h"

/* The kernels and bindings that Jupyter clients see. */
struct registry {
    struct event_base *loop;
    struct manager *manager;
    const struct jupyter_options *options;
    const struct keyring *keyring;
    const char *base_url;
    int64_t started_us;
    TAILQ_HEAD(, served) kernels;
    struct id_index kernels_by_id;
    TAILQ_HEAD(, binding) bindings;
    LIST_HEAD(, parked) parked;
    LIST_HEAD(, awaited) awaited;
    LIST_HEAD(, subscriber) subscribers;
    struct terminals *terminals;
    struct contents *contents;
    struct session_observer observer;
};

/* What deleting a kernel through the Jupyter API stops with it. The numbers are stored. */
enum stake {
    STAKE_SESSION, /* a Jupyter client made the session for it */
    STAKE_KERNEL,  /* another front did, and the session goes on */
    STAKE_NONE,    /* it is a second name, for a client that joined by KERNEL_SESSION_ID */
};

/* A kernel, for as long as it exists. */
struct served {
    TAILQ_ENTRY(served) entry;
    struct id_entry by_id;
    struct registry *registry;
    char *id;
    enum stake stake;
    struct kernel *kernel;
    struct ws_clients *ws_clients;
    struct observer observer;
};

/* What Jupyter calls a session: a document's path, tied to a kernel. It ends with the kernel. */
struct binding {
    TAILQ_ENTRY(binding) entry;
    struct uuid id;
    struct owner *owner; /* who made it; each owner has its own paths */
    char *path;
    char *name;
    char *type;
    struct served *served;
};

struct start_request {
    const char *spec_name;         /* NULL for the default */
    const struct string_list *env; /* the client's KERNEL_* variables */
    const char *directory;         /* the notebook's, as the client knows it; may be NULL */
    struct owner *owner;
    const char *document;      /* the notebook's own path; may be NULL */
    struct pending **building; /* is set as by ops_provide */
    int64_t wait_s;            /* for that build; 0 for no limit */
    const char *id;            /* for a new session's kernel; may be NULL */

    /* Each may be NULL. The first replaces KERNEL_WORKSPACE, and a relative `directory` then lies
     * in it. The second stands in for a KERNEL_PROFILE that is not set. */
    const char *workspace;
    const char *profile;
};

struct profile *registry_choose_profile(const struct registry *registry,
                                        const struct start_request *request, struct error *err);

/* For manager_announce_kernels. */
void registry_serve(struct kernel *kernel, void *registry);

/* For manager_observe. `context` is the registry. */
void registry_follow(const char *id, enum session_event event, void *context);

struct served *registry_add_name(struct registry *registry, struct kernel *kernel, const char *id,
                                 enum stake stake);

/* Starts a kernel in a session of its own, or joins the session that KERNEL_SESSION_ID names. */
struct served *registry_start(struct registry *registry, const struct start_request *request,
                              struct error *err);

/* A provisional session with no kernel. `*cwd` gets the place of the request's directory in its
 * jail, for the caller to free. */
struct session *registry_start_for_terminal(struct registry *registry,
                                            const struct start_request *request, const char *name,
                                            char **cwd, struct error *err);

/* NULL unless the request would join a session that is still stopping. */
struct pending *registry_await_joinable(const struct registry *registry,
                                        const struct start_request *request);

/* What is on its way out is visible to nobody. */
bool served_is_visible(const struct served *served, const struct owner *caller);
bool binding_is_visible(const struct binding *binding, const struct owner *caller);

/* Each finds only what is visible to `caller`. */
struct served *registry_find_kernel(struct registry *registry, const struct owner *caller,
                                    const char *id, struct error *err);
struct binding *registry_find_binding(struct registry *registry, const struct owner *caller,
                                      const char *id, struct error *err);

/* With empty strings. */
struct binding *registry_bind(struct registry *registry, struct owner *owner,
                              struct served *served);

/* Waits for a kernel that has a new session to itself. Cancelling deletes the session. */
struct pending *served_await_start(const struct served *served);

/* Each may free `served` at once. The first answers the call when it has gone. */
bool served_delete(struct served *served, const struct call *call, const char *why,
                   struct error *err);
void served_discard(struct served *served, const struct owner *caller, const char *why);

/* Answers 201 with `model`, which it takes over, as a new member of /api/COLLECTION. */
bool registry_answer_created(const struct call *call, const char *collection, json_t *model);

json_t *served_model(const struct served *served);
json_t *binding_model(const struct binding *binding);

/* Takes over `kernel`, which is a model. */
json_t *binding_model_of(const char *id, const char *path, const char *name, const char *type,
                         json_t *kernel);
