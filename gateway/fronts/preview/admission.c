#include "gateway/fronts/preview/admission.h"

#include <strings.h>

#include "gateway/fronts/common/preview_headers.h"
#include "gateway/fronts/common/preview_link.h"
#include "gateway/fronts/common/preview_problem.h"
#include "gateway/fronts/common/preview_request.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"

enum {
    MAX_GRANTS = 16 /* that one request may have checked */
};

/* The grants that a request bears. */
struct trial {
    const struct previews *previews;
    const struct record *record; /* NULL if there is no such session */
    uint16_t port;
    size_t count;
    bool has_expired;
};

static bool try_grant(struct trial *trial, const char *grant, struct admission *admission)
{
    int64_t expires_us = 0;

    if (!grant || ++trial->count > MAX_GRANTS || !trial->record)
        return false;

    struct owner *maker =
        preview_link_check(trial->previews, trial->record, trial->port, grant, &expires_us);
    if (maker && expires_us > clock_wall_us())
        *admission = (struct admission){.caller = maker, .link_expires_us = expires_us};
    else if (maker)
        trial->has_expired = true;
    return admission->caller != NULL;
}

/* A script on a neighbouring host may have added cookies of the same name. */
static bool try_cookies(struct trial *trial, const struct http_head *head,
                        struct admission *admission)
{
    const char *name =
        trial->previews->options->is_https ? "__Host-" PREVIEW_GRANT_NAME : PREVIEW_GRANT_NAME;

    for (size_t i = 0; i < head->headers.count; i += 2) {
        struct bytes rest = bytes_of(head->headers.items[i + 1]);
        struct bytes pair;

        while (strcasecmp(head->headers.items[i], "Cookie") == 0 &&
               preview_cookie_next(&rest, &pair)) {
            struct bytes value = preview_cookie_value(pair);
            AUTO_FREE char *grant = alloc_substring(value.data, value.len);

            if (bytes_is(preview_cookie_name(pair), name) && try_grant(trial, grant, admission))
                return true;
        }
    }
    return false;
}

/* A browser sends a cookie whichever page asks. So others may lead to a preview, but only the
 * session's own pages may call it. */
static bool comes_from_session(const struct previews *previews, const struct http_request *request,
                               const struct preview_address *address)
{
    const char *site = http_request_header(request, "Sec-Fetch-Site");
    const char *origin = http_request_header(request, "Origin");
    const char *mode = http_request_header(request, "Sec-Fetch-Mode") ?: "";
    struct preview_address from;

    if (site && (strcmp(site, "same-origin") == 0 || strcmp(site, "none") == 0))
        return true;
    if (!origin && (!site || strcmp(mode, "navigate") == 0))
        return true;
    return preview_address_parse(previews->options,
                                 origin ?: http_request_header(request, "Referer"), &from) &&
           strcmp(from.id.text, address->id.text) == 0;
}

static bool refuse(struct http_request *request, int status, const char *reason,
                   const char *message)
{
    http_request_tag_connection(request, NULL);
    http_respond_problem(request, status, reason, "%s", message);
    return false;
}

static bool refuse_stranger(struct http_request *request, const struct trial *trial,
                            const char *advice)
{
    if (trial->has_expired)
        return refuse(request, 401, "link_expired", "the link has expired: ask for a new one");
    access_record_failure(request, trial->count > 0);
    return refuse(request, 401, "unauthorized",
                  trial->count > 0 ? "the link is wrong, or was revoked: ask for a new one"
                  : advice[0]      ? advice
                                   : "open this preview by its whole link, or ask for a new one");
}

static bool try_token(const struct previews *previews, const struct http_request *request,
                      struct admission *admission)
{
    struct owner *holder =
        preview_token_holder(previews, http_request_header(request, "Authorization"))
            ?: preview_token_holder(previews, http_request_query(request, "token"));

    if (holder && !holder->is_monitor)
        *admission = (struct admission){.caller = holder, .bears_token = true};
    return admission->caller != NULL;
}

bool admission_decide(const struct previews *previews, struct http_request *request,
                      const struct preview_address *address, struct admission *admission)
{
    const char *grant = http_request_query(request, PREVIEW_GRANT_NAME);
    AUTO_FOUND struct found found = {0};
    bool is_refused = false;
    struct error err;
    bool exists = ops_find(previews->manager, NULL, address->id.text, &found, &err);
    struct trial trial = {
        .previews = previews, .record = exists ? found.record : NULL, .port = address->port};

    *admission = (struct admission){0};
    if (preview_is_navigation(request) &&
        preview_token_holder(previews, http_request_query(request, "token")))
        return refuse(request, 400, "invalid_request",
                      "a page can read its own address, so the gateway's token must never be in a "
                      "preview's: use a link");
    if (try_token(previews, request, admission))
        return true;
    if (try_grant(&trial, grant, admission)) {
        admission->grant_in_url = grant;
        return true;
    }
    err = (struct error){0};
    if (previews->gate.admit)
        admission->caller =
            previews->gate.admit(previews->gate.context, request, address, &is_refused, &err);
    if (is_refused)
        return refuse(request, http_error_status(&err), http_error_reason(&err), err.message);
    if (admission->caller)
        return true;

    if (!try_cookies(&trial, http_request_head(request), admission))
        admission->caller = access_find_owner(previews->access, NULL);
    if (!admission->caller)
        return refuse_stranger(request, &trial, err.message);
    return comes_from_session(previews, request, address) ||
           refuse(request, 403, "bad_origin", "only the session's own pages may call its ports");
}
