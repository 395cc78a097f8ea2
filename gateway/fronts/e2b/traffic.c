#include "gateway/fronts/e2b/traffic.h"

#include <sodium.h>

#include "gateway/fronts/common/preview_address.h"
#include "gateway/server/token.h"
#include "protocol/base/alloc.h"

/* Where an SDK that has no E2B_SANDBOX_URL looks for E2B's own services. */
enum {
    ENVD_PORT = 49983,
    INTERPRETER_PORT = 49999,
};

struct host_key {
    char text[PREVIEW_KEY_DIGITS + 1];
};

/* The sandbox's servers and their visitors see it, so it must not lead back to the token. */
static struct host_key key_of(const struct lease *lease)
{
    static const unsigned char purpose[] = "cellblock: a sandbox's host names";
    unsigned char digest[PREVIEW_KEY_DIGITS / 2];
    struct host_key key;

    crypto_generichash(digest, sizeof(digest), purpose, sizeof(purpose),
                       (const unsigned char *)lease->token, strlen(lease->token));
    sodium_bin2hex(key.text, sizeof(key.text), digest, sizeof(digest));
    return key;
}

static const struct preview_options *options_of(const struct lease *lease)
{
    return lease->e2b->options.previews->options;
}

/* The SDKs leave room for a key only in a label of its own, and a wildcard certificate covers no
 * name that has two. */
static bool has_no_room_for_key(const struct lease *lease)
{
    return options_of(lease)->public_traffic == PUBLIC_BY_KEY && options_of(lease)->is_https;
}

bool traffic_is_public(const struct lease *lease)
{
    return lease->terms.is_public && options_of(lease)->public_traffic != PUBLIC_NONE &&
           !has_no_room_for_key(lease);
}

static bool needs_key(const struct lease *lease)
{
    return traffic_is_public(lease) && options_of(lease)->public_traffic == PUBLIC_BY_KEY;
}

char *traffic_domain(const struct lease *lease, const struct http_request *request)
{
    AUTO_FREE char *domain = preview_domain(lease->e2b->options.previews, request);

    return needs_key(lease) ? alloc_format("%s.%s", key_of(lease).text, domain) : TAKE(domain);
}

static bool check_visitor(const struct lease *lease, const struct http_request *request,
                          const struct preview_address *address, struct error *err)
{
    if (token_matches(http_request_header(request, "E2B-Traffic-Access-Token"), lease->token) ||
        (needs_key(lease) ? token_matches(address->key, key_of(lease).text)
                          : traffic_is_public(lease)))
        return true;
    if (needs_key(lease))
        return error_set(err, ERROR_FORBIDDEN, "use the whole host name that getHost gives");
    return error_set(err, ERROR_FORBIDDEN,
                     "this sandbox is not public: use a link, or send E2B-Traffic-Access-Token%s",
                     lease->terms.is_public && has_no_room_for_key(lease)
                         ? ". Under HTTPS none is, unless the gateway's \"e2b_public_traffic\" is "
                           "\"by_id\""
                         : "");
}

static bool check_port(uint16_t port, struct error *err)
{
    return (port != ENVD_PORT && port != INTERPRETER_PORT) ||
           error_set(err, ERROR_UNSUPPORTED,
                     "a sandbox's own API is not served by host name: set E2B_SANDBOX_URL to the "
                     "gateway's URL");
}

static struct owner *admit(void *context, const struct http_request *request,
                           const struct preview_address *address, bool *is_refused,
                           struct error *err)
{
    struct lease *lease = lease_find(context, address->id.text);

    if (!lease || lease->owner->is_revoked || lease->owner->is_monitor)
        return NULL;
    *is_refused = !check_port(address->port, err);
    if (*is_refused || !check_visitor(lease, request, address, err))
        return NULL;
    *is_refused = lease_is_paused(lease) && lease_resumes_itself(lease) &&
                  !lease_resume(lease, lease->owner, err);
    return *is_refused ? NULL : lease->owner;
}

struct preview_gate e2b_traffic_gate(struct e2b *e2b)
{
    return (struct preview_gate){admit, e2b};
}
