#pragma once

#include <jansson.h>

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

struct record;

/* What a template's definition comes to here: an image and packages, which are built as any
 * session's are, and then commands to run in a session that has them. */

/* Where that session has the archives that the client uploaded, each under its hash. */
#define TEMPLATE_CONTEXT "/cellblock-context"

/* The member of its snapshot's metadata that holds a plan's `facts`. */
#define TEMPLATE_FACTS "e2b.template"

enum {
    TEMPLATE_MAX_STEPS = 256
};

struct template_step {
    size_t number; /* among the definition's, from 1 */
    char *title;
    struct string_list argv;
    char *cwd;
    bool unseals;
};

/* Starts as {0}. */
struct template_plan {
    json_t *wishes; /* as in struct provide_plan */
    json_t *env;
    /* For its sandboxes: {"root": BOOL, "workdir"?, "start"?, "ready"?}. The last two are for a
     * shell. */
    json_t *facts;
    struct template_step *steps;
    size_t count;
};

/* The profile or snapshot that a definition starts from. Borrowed. */
const char *template_plan_base(const json_t *definition);

struct template_base {
    bool is_snapshot; /* which has its packages for good */
    bool has_image;
    json_t *facts; /* may be NULL */
};

/* Clear the plan afterwards, whatever the result. */
bool template_plan_read(struct template_plan *plan, const json_t *definition,
                        struct template_base base, struct error *err);
void template_plan_clear(struct template_plan *plan);

/* Whether it could name an uploaded archive. */
bool template_hash_is_valid(const char *hash);

/* Adds the words that run `text` in a shell. */
void template_add_shell(struct string_list *argv, bool is_root, const char *text);

/* A snapshot's, or NULL. Borrowed. Any client may have written them. */
json_t *template_facts(const struct record *snapshot);
