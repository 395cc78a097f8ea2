#pragma once

#include "gateway/jupyter/audience.h"
#include "protocol/base/uuid.h"
#include "sessions/manager.h"

/* The kernels and bindings that Jupyter clients see. */
struct registry {
    struct event_base *loop;
    struct manager *manager;
    const struct jupyter_options *options;
    const char *base_url;
    int64_t started_us;
    TAILQ_HEAD(, served) kernels;
    TAILQ_HEAD(, binding) bindings;
    size_t binding_count;
};

/* A kernel, for as long as it exists. */
struct served {
    TAILQ_ENTRY(served) entry;
    struct registry *registry;
    struct kernel *kernel;
    struct audience *audience;
    struct observer observer;
};

/* What Jupyter calls a session: a document's path, tied to a kernel. It ends with the kernel. */
struct binding {
    TAILQ_ENTRY(binding) entry;
    struct uuid id;
    char *path;
    char *name;
    char *type;
    struct served *served;
};

struct start_request {
    const char *spec_name;         /* NULL for the default */
    const struct string_list *env; /* the client's KERNEL_* variables */
    const char *directory;         /* the notebook's, as the client knows it; may be NULL */
};

/* Starts a kernel in a session of its own. */
struct served *registry_start(struct registry *registry, const struct start_request *request,
                              struct error *err);

/* Neither finds what is on its way out. */
struct served *registry_find_kernel(struct registry *registry, const char *id, struct error *err);
struct binding *registry_find_binding(struct registry *registry, const char *id, struct error *err);

/* With empty strings. */
struct binding *registry_bind(struct registry *registry, struct served *served);
void registry_unbind(struct registry *registry, struct binding *binding);

/* KERNEL_GONE follows. */
void served_delete(struct served *served, const char *why);

json_t *served_model(const struct served *served);
json_t *binding_model(const struct binding *binding);
