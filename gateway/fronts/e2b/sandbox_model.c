#include "gateway/fronts/e2b/sandbox_model.h"

#include <math.h>

#include "gateway/fronts/common/preview_address.h"
#include "gateway/fronts/e2b/traffic.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"

/* The SDKs offer what a version has. This is the latest that they ask for. */
#define ENVD_VERSION "0.6.4"

static json_t *identity(const struct lease *lease, const char *domain)
{
    return json_pack("{ss ss ss ss ss}", "sandboxID", lease->id.text, "templateID",
                     lease->terms.template, "clientID", "cellblock", "envdVersion", ENVD_VERSION,
                     "domain", domain);
}

json_t *sandbox_model(const struct lease *lease, const struct http_request *request)
{
    AUTO_FREE char *domain = traffic_domain(lease, request);
    json_t *model = identity(lease, domain);

    json_object_set_new(model, "envdAccessToken", json_string(lease->token));
    json_object_set_new(model, "trafficAccessToken", json_string(lease->token));
    return model;
}

static json_t *allowed_hosts(const struct lease *lease, const struct record *record)
{
    const struct session *session = manager_find_session(lease->e2b->manager, lease->id.text);
    AUTO_JSON json_t *network = session ? session_network(session)
                                        : json_incref(json_object_get(record->settings, "network"));

    return json_incref(json_object_get(network, "allow")) ?: json_array();
}

json_t *sandbox_info(const struct lease *lease, const struct record *record,
                     const struct http_request *request)
{
    /* Lists get printed and logged, so this domain has no key. */
    AUTO_FREE char *domain = preview_domain(lease->e2b->options.previews, request);
    json_t *info = identity(lease, domain);
    json_t *metadata = json_object_get(record->settings, "metadata");
    json_t *hosts = allowed_hosts(lease, record);
    struct limits limits = {0};

    limits_read(&limits, json_object_get(record->settings, "limits"), &(struct error){0});
    json_object_update_new(
        info,
        json_pack("{ss ss ss si sI sI so sb s{so s[s] sb} s{ss sb}}", "state",
                  lease_is_paused(lease) ? "paused" : "running", "startedAt",
                  clock_format(record->created_us).text, "endAt", clock_format(lease->ends_us).text,
                  "cpuCount", (int)ceil(limits.cpus), "memoryMB", (json_int_t)limits.memory_mb,
                  "diskSizeMB", (json_int_t)limits.disk_mb, "metadata",
                  metadata ? json_incref(metadata) : json_object(), "allowInternetAccess",
                  json_array_size(hosts) > 0, "network", "allowOut", hosts, "denyOut", "0.0.0.0/0",
                  "allowPublicTraffic", traffic_is_public(lease), "lifecycle", "onTimeout",
                  lease->terms.ending == LEASE_KILLS ? "kill" : "pause", "autoResume",
                  lease->terms.resumes_itself));
    json_object_set_new(info, "volumeMounts",
                        json_incref(json_object_get(record->settings, VOLUMES_SETTING))
                            ?: json_array());
    return info;
}

bool sandbox_read_timeout(const json_t *body, double *timeout_s, struct error *err)
{
    return json_field_number(body, "timeout", 0, LEASE_MAX_TIMEOUT_S, timeout_s, err);
}

/* Its time counts from now, however long it took to start. */
bool sandbox_answer_ready(const struct call *call, const struct session *session, int status,
                          struct error *err)
{
    struct lease *lease = lease_find(call->front, session_id(session));

    if (!lease || lease_is_paused(lease))
        return error_set(err, ERROR_CONFLICT, "the sandbox ended as it started");
    lease_renew(lease, lease->terms.timeout_s);
    http_respond_json(call->request, status, sandbox_model(lease, call->request));
    return true;
}
