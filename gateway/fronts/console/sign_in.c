#include "gateway/fronts/console/sign_in.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gateway/http/response.h"
#include "gateway/server/browser_key.h"
#include "gateway/server/token.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "sessions/store/public.h"

enum {
    CODE_BYTES = 16,
    CODE_LIFETIME_MS = 3600 * 1000,
};

struct sign_in {
    const struct access_options *access;
    const struct token_spreader *spreader;
    const char *base_url;
    char code[2 * CODE_BYTES + 1];
    int64_t code_expiry_ms; /* 0 if there is none, or it has been used */
};

/* Whether the file, or a folder above it, is closed to all but its owner. */
static bool is_private_file(const struct stat *file)
{
    AUTO_FREE char *path = realpath("/proc/self/fd/1", NULL);
    struct stat folder;

    for (char *slash; path && (slash = strrchr(path, '/'));) {
        *slash = '\0';
        if (stat(path, &folder) == 0 && !(folder.st_mode & (S_IXGRP | S_IXOTH)))
            return true;
    }
    return !(file->st_mode & (S_IRGRP | S_IROTH));
}

/* The journal is a socket. A container's log is a pipe, but its gateway listens beyond loopback. */
static bool is_output_private(const struct access_options *access)
{
    struct stat status;

    if (isatty(STDOUT_FILENO))
        return true;
    return access->loopback && fstat(STDOUT_FILENO, &status) == 0 &&
           (S_ISFIFO(status.st_mode) || (S_ISREG(status.st_mode) && is_private_file(&status)));
}

const char *sign_in_offer_code(struct sign_in *sign_in)
{
    unsigned char random[CODE_BYTES];

    if (sign_in->access->allow_anonymous || !is_output_private(sign_in->access))
        return NULL;
    randombytes_buf(random, sizeof(random));
    sign_in->code_expiry_ms = clock_now_ms() + CODE_LIFETIME_MS;
    return sodium_bin2hex(sign_in->code, sizeof(sign_in->code), random, sizeof(random));
}

static struct owner *redeem(struct sign_in *sign_in, const char *code)
{
    if (clock_now_ms() >= sign_in->code_expiry_ms || !token_matches(code, sign_in->code))
        return NULL;
    sign_in->code_expiry_ms = 0;
    return keyring_find_by_name(&sign_in->access->keyring, OWNER_ADMIN);
}

static json_t *describe(const struct sign_in *sign_in, const struct owner *owner)
{
    return json_pack("{ss sb sb}", "name", owner->name, "admin", owner->is_admin, "anonymous",
                     sign_in->access->allow_anonymous);
}

static bool get_caller(const struct call *call, struct error *err)
{
    http_response_header(call->request, "Cache-Control", "no-store");
    http_respond_json(call->request, 200, describe(call->front, call->caller));
    return true;
}

static bool sign_in_browser(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"token", "code", NULL};
    struct sign_in *sign_in = call->front;
    const char *token = NULL;
    const char *code = NULL;

    if (!json_field_only(call->body, keys, err) ||
        !json_field_string(call->body, "token", &token, err) ||
        !json_field_string(call->body, "code", &code, err))
        return false;
    if (!token == !code)
        return error_set(err, ERROR_INVALID, "give either \"token\" or \"code\"");

    struct owner *owner = code ? redeem(sign_in, code) : access_find_owner(sign_in->access, token);
    if (!owner) {
        access_refuse(call->request, true,
                      code ? "the link has been used or has expired: sign in with a token"
                           : "the token is wrong, or reads only /metrics");
        return true;
    }
    /* A key from then would still be the admin's once tokens were asked for. */
    if (sign_in->access->allow_anonymous)
        return error_set(err, ERROR_CONFLICT, "with \"allow_anonymous\", nobody signs in");

    AUTO_FREE char *key =
        browser_key_issue(&sign_in->access->keyring, owner, call->request, sign_in->base_url);
    AUTO_FREE char *peer = http_request_peer(call->request);

    audit_record((struct audit_subject){.actor = owner->name}, "sign_in",
                 json_pack("{ss* ss}", "peer", peer, "by", code ? "link" : "token"));
    http_response_header(call->request, "Cache-Control", "no-store");
    http_respond_json(call->request, 200, json_pack("{ss}", "key", key));
    return true;
}

static bool sign_out(const struct call *call, struct error *err)
{
    const struct sign_in *sign_in = call->front;
    const struct access_options *access = sign_in->access;

    if (!browser_key_withdraw(&access->keyring, access->sign_outs, call->request, sign_in->base_url,
                              err))
        return false;
    token_spreader_answer(sign_in->spreader, call->request, 204, NULL);
    return true;
}

static const struct route routes[] = {
    {"GET", "/v1/sign-in", 0, get_caller, NULL},
    {"POST", "/v1/sign-in", ROUTE_PUBLIC | ROUTE_JSON, sign_in_browser, NULL},
    {"DELETE", "/v1/sign-in", 0, sign_out, NULL},
    {0},
};

struct sign_in *sign_in_new(const struct access_options *access,
                            const struct token_spreader *spreader, struct router *router)
{
    struct sign_in *sign_in = alloc_zeroed(sizeof(*sign_in));

    sign_in->access = access;
    sign_in->spreader = spreader;
    sign_in->base_url = router_base(router);
    router_add(router, routes, sign_in);
    return sign_in;
}

void sign_in_free(struct sign_in *sign_in)
{
    free(sign_in);
}
