#include "gateway/server/cluster_options.h"

#include "gateway/server/tag.h"
#include "protocol/base/json_field.h"

enum {
    DAY_S = 86400
};

static bool read_peers(struct cluster_options *options, const char *text, struct error *err)
{
    if (!options->node)
        return error_set(err, ERROR_INVALID, "\"peers\" needs \"node\", this node's name");
    if (bytes_starts_with(bytes_of(text), "file:/")) {
        options->peers_file = text + strlen("file:");
        return true;
    }
    if (!bytes_starts_with(bytes_of(text), "dns:"))
        return error_set(err, ERROR_INVALID, "\"peers\" must be file:/PATH or dns:NAME:PORT");
    return egress_target_parse(bytes_of(text + strlen("dns:")), 0, &options->peers_name, err) ||
           error_wrap(err, "\"peers\"");
}

bool cluster_options_read(struct cluster_options *options, const json_t *config, struct error *err)
{
    const char *peers = NULL;
    double timeout_s = 5;
    double grace_s = 5;
    double forget_s = 300;

    if (!json_field_string(config, "node", &options->node, err) ||
        !json_field_string(config, "peers", &peers, err) ||
        !json_field_number(config, "peer_timeout_s", 0.1, DAY_S, &timeout_s, err) ||
        !json_field_number(config, "peer_grace_s", 0, DAY_S, &grace_s, err) ||
        !json_field_number(config, "peer_forget_s", 0, DAY_S, &forget_s, err) ||
        !json_field_number(config, "move_on_quit_s", 0, DAY_S, &options->move_on_quit_s, err))
        return false;
    options->has_peers = peers != NULL;
    options->timeout_ms = (int64_t)(timeout_s * 1000);
    options->grace_ms = (int64_t)(grace_s * 1000);
    options->forget_ms = (int64_t)(forget_s * 1000);

    if (options->node && !tag_name_is_valid(options->node))
        return error_set(err, ERROR_INVALID, "\"node\" must be 1 to %d letters, digits and ._-",
                         TAG_MAX_NAME_BYTES);
    if (peers && json_is_object(json_object_get(config, "tls")))
        return error_set(err, ERROR_INVALID,
                         "nodes call each other in plain HTTP, so \"peers\" rules out \"tls\": "
                         "end TLS at the proxy");
    return !peers || read_peers(options, peers, err);
}
