#pragma once

#include <jansson.h>
#include <stdint.h>

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* A profile's "gpus". Starts as {0}, which gives none. The JSON is as in protocol/ipc/jail_gpus.h.
 */
struct gpu_policy {
    size_t count; /* for each session */
    bool is_shared;
    json_t *common;    /* what a session has, whichever GPUs it gets */
    json_t *libraries; /* the part of that which a template has */
    json_t *devices;   /* what each GPU adds, by the host's node that tells it from the others */
};

/* `json` is the key's value, or NULL. Adds the driver's variables to `env`, where it lacks them.
 * Clear the policy afterwards, whatever the result. */
bool gpu_policy_read(struct gpu_policy *policy, json_t *json, const char *base,
                     struct string_list *env, struct error *err);
void gpu_policy_clear(struct gpu_policy *policy);
