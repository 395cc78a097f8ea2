#pragma once

#include <jansson.h>
#include <stdint.h>

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* What a session may use. The members are named as in the config and the API. */
struct limits {
    int64_t memory_mb;
    double cpus;
    int64_t pids;
    int64_t disk_mb;
    double timeout_s;      /* per execution */
    int64_t output_bytes;  /* per stream and execution */
    int64_t message_bytes; /* per Jupyter message */
    double idle_s;
};

/* Overwrites the members that `json` names. It may be NULL. */
bool limits_read(struct limits *limits, json_t *json, struct error *err);

json_t *limits_to_json(const struct limits *limits);

/* Fails, naming the limit, if one is above its ceiling. */
bool limits_check(const struct limits *limits, const struct limits *ceilings, struct error *err);

/* Sets each member of `limits` that `json` names to its value in `source`. */
void limits_copy_named(struct limits *limits, const struct limits *source, const json_t *json);

/* A new object for limits_read, from words such as "memory_mb=4096" or "cpus=4,pids=512". What is
 * no number is left as text, for that to refuse. */
json_t *limits_wish_of_words(const struct string_list *words);

/* The same from KERNEL_LIMITS in `env`, or NULL. */
json_t *limits_wish_of(const struct string_list *env);
