#include "gateway/fronts/e2b/traffic.h"

#include "gateway/fronts/e2b/lease.h"
#include "gateway/server/token.h"

/* Where an SDK that has no E2B_SANDBOX_URL looks for E2B's own services. */
enum {
    ENVD_PORT = 49983,
    INTERPRETER_PORT = 49999,
};

static bool check_port(uint16_t port, struct error *err)
{
    return (port != ENVD_PORT && port != INTERPRETER_PORT) ||
           error_set(err, ERROR_UNSUPPORTED,
                     "a sandbox's own API is not served by host name: set E2B_SANDBOX_URL to the "
                     "gateway's URL");
}

static struct owner *admit(void *context, const struct http_request *request, const char *id,
                           uint16_t port, bool *is_refused, struct error *err)
{
    struct lease *lease = lease_find(context, id);
    const char *token = http_request_header(request, "E2B-Traffic-Access-Token");

    if (!lease || lease->owner->is_revoked || lease->owner->is_monitor)
        return NULL;
    if (!lease_is_public(lease) && !token_matches(token, lease->token))
        return NULL;
    *is_refused =
        !check_port(port, err) || (lease_is_paused(lease) && lease_resumes_itself(lease) &&
                                   !lease_resume(lease, lease->owner, err));
    return *is_refused ? NULL : lease->owner;
}

struct preview_gate e2b_traffic_gate(struct e2b *e2b)
{
    return (struct preview_gate){admit, e2b};
}
