#pragma once

#include <jansson.h>

#include "protocol/egress/target.h"

/* docs/cluster.md describes each setting. The strings belong to the config. */
struct cluster_options {
    const char *node; /* NULL for a gateway that stands alone */
    bool has_peers;
    const char *peers_file;          /* NULL if they come from DNS */
    struct egress_target peers_name; /* then, the name and the port */
    int64_t timeout_ms;
    int64_t grace_ms;
    int64_t forget_ms;
    double move_on_quit_s;
};

bool cluster_options_read(struct cluster_options *options, const json_t *config, struct error *err);
