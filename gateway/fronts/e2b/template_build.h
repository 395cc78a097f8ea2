#pragma once

#include <sys/queue.h>

#include "gateway/fronts/e2b/front.h"
#include "gateway/fronts/e2b/template_plan.h"

/* The making of a template: a session gets its image and packages, runs its steps, and becomes a
 * snapshot under each tag. Builds live in memory, and their sessions are provisional, so a crash
 * leaves only the snapshots that were whole. */

enum build_status {
    BUILD_WAITING, /* for its files and its definition */
    BUILD_RUNNING,
    BUILD_READY,
    BUILD_FAILED,
};

struct template_build {
    LIST_ENTRY(template_build) entry;
    struct e2b *e2b;
    struct owner *owner;
    struct uuid id;
    char *name;
    struct string_list tags;
    json_t *limits; /* {"cpus"?, "memory_mb"?}, as the client asked */
    bool only_tags; /* it copies its base, and goes by the id of the build that made that */

    enum build_status status;
    json_t *log; /* of {"timestamp", "level", "message"} */
    struct error failure;
    char step[24]; /* where it is or failed, as the SDKs name that */

    /* For a request that waits for the end. It may not free the build. */
    void (*on_end)(struct template_build *build, void *context);
    void *context;

    struct build_run *run;
    struct timer *expiry;
};

/* Takes over `limits`, which may be NULL. It is forgotten an hour after it began to wait, or ended,
 * or sooner if its owner has many more. */
struct template_build *template_build_new(struct e2b *e2b, struct owner *owner, const char *name,
                                          const struct string_list *tags, json_t *limits,
                                          struct error *err);

/* NULL unless it is the owner's. */
struct template_build *template_build_find(const struct e2b *e2b, const struct owner *owner,
                                           const char *id);

/* Begins one that is waiting. What is wrong with the definition fails the build, from the loop. */
void template_build_start(struct template_build *build, json_t *definition);

/* The name of the workspace that holds the uploads of the build of that id. The caller frees it. */
char *template_build_context(const char *id);

void template_builds_close(struct e2b *e2b);
