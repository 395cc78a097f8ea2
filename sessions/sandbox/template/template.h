#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "protocol/base/rights.h"
#include "sessions/kernelspec/public.h"
#include "sessions/policy/public.h"

/* Templates: one process per profile and kernelspec that has imported ipykernel and the profile's
 * preloads, and forks a kernel into any session's jail. One is built when first asked for, and
 * again after it has ended, as it does once its installation changes. */
struct templates;
struct template;

struct templates_plan {
    struct event_base *loop;
    const struct host_ids *ids; /* must outlive them */
    int64_t patience_ms;        /* how long a kernel waits for one to be built */
    bool is_brief;              /* the gateway runs one kernel, so none is built */

    /* A template that was ready has gone. */
    void (*on_loss)(const struct profile *profile, const char *spec_name, void *context);
    void *context;
};

struct templates *templates_new(const struct templates_plan *plan, const struct profiles *profiles);

/* Nothing may still wait. */
void templates_free(struct templates *templates);

/* Ends every template, and takes these as the profiles that there are. Follow it with
 * templates_distrust for each session's jail. */
void templates_reset(struct templates *templates, const struct profiles *profiles);

/* Ends those of one profile. */
void templates_forget(struct templates *templates, const struct profile *profile);

/* No template will be built from what a jail with those mounts can write. */
void templates_distrust(struct templates *templates, const struct jail_mounts *mounts);

/* The outer user namespace (see JAIL_OUTER) for a profile's sessions, or -1. Borrowed. */
int templates_namespace(const struct templates *templates, const struct profile *profile);

/* Whether the command is plainly `python -m ipykernel_launcher -f FILE`. */
bool template_suits(const struct launch *launch);

/* Lives in whatever waits for a template. Set the first member, and zero the rest. */
struct template_wait {
    struct timer *timer; /* is started when it is time to ask again */
    LIST_ENTRY(template_wait) entry;
    bool is_waiting;
};

/* A template that is ready. Otherwise NULL: either `wait` is now waiting, or `err` says why the
 * kernel must start cold. */
struct template *templates_find(struct templates *templates, struct profile *profile,
                                const struct launch *launch, struct template_wait *wait,
                                struct error *err);

/* Accepts one that is not waiting. */
void template_cancel_wait(struct template_wait *wait);

/* Orders a kernel. `rights` are a seed socket and the way into a jail, which runs as `host_id`. */
bool template_order(struct template *template, const struct rights *rights, uid_t host_id,
                    struct error *err);
