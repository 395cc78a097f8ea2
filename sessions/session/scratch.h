#pragma once

#include <jansson.h>
#include <stdbool.h>

struct session;

/* A jail's *scratch* is what it keeps in memory: /tmp, and the layer of an unsealed one. It reaches
 * another jail as a *bundle*, an archive that lies in the workspace meanwhile, and so goes wherever
 * that does. Stored manifests hold a bundle's description: {"file", "unsealed"}. */
struct scratch_job;

#define SCRATCH_SETTING "keeps_tmp"

struct scratch_result {
    json_t *bundle;   /* of a packing; NULL if there was nothing to pack, or it failed */
    json_t *loss;     /* an item for `not_carried` if it failed, or else NULL */
    bool is_hopeless; /* the jail lacks the tools, so that no later attempt would succeed */
};

/* It runs once, from the loop, after which the job is gone. The result is borrowed. */
typedef void scratch_done(const struct scratch_result *result, void *context);

/* Whether the session's scratch is to be carried: it asked for that, or is unsealed. */
bool scratch_is_kept(const struct session *session);

/* Both take a running session. */
struct scratch_job *scratch_pack(struct session *session, double timeout_s, scratch_done *done,
                                 void *context);
struct scratch_job *scratch_unpack(struct session *session, json_t *bundle, scratch_done *done,
                                   void *context);

/* `done` will not run. Accepts NULL. */
void scratch_cancel(struct scratch_job *job);

/* Removes a bundle, which may be NULL, from that session's workspace. Nothing waits for that. */
void scratch_discard(const struct session *session, const json_t *bundle);
