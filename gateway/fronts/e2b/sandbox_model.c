#include "gateway/fronts/e2b/sandbox_model.h"

#include <math.h>

#include "gateway/fronts/common/kernel_wait.h"
#include "gateway/http/response.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"

/* The SDKs offer what a version has. The next ones add metadata to files and to their events. */
#define ENVD_VERSION "0.5.7"

/* An SDK that is not told E2B_SANDBOX_URL sends code to a host under this. None can exist. */
#define DOMAIN "cellblock.invalid"

static json_t *identity(const struct lease *lease)
{
    return json_pack("{ss ss ss ss ss}", "sandboxID", lease->id.text, "templateID",
                     lease->terms.template, "clientID", "cellblock", "envdVersion", ENVD_VERSION,
                     "domain", DOMAIN);
}

json_t *sandbox_model(const struct lease *lease)
{
    json_t *model = identity(lease);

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

json_t *sandbox_info(const struct lease *lease, const struct record *record)
{
    json_t *info = identity(lease);
    json_t *metadata = json_object_get(record->settings, "metadata");
    json_t *hosts = allowed_hosts(lease, record);
    struct limits limits = {0};

    limits_read(&limits, json_object_get(record->settings, "limits"), &(struct error){0});
    json_object_update_new(
        info,
        json_pack("{ss ss ss si sI sI so sb s{so s[s]} s{ss sb}}", "state",
                  lease_is_paused(lease) ? "paused" : "running", "startedAt",
                  clock_format(record->created_us).text, "endAt", clock_format(lease->ends_us).text,
                  "cpuCount", (int)ceil(limits.cpus), "memoryMB", (json_int_t)limits.memory_mb,
                  "diskSizeMB", (json_int_t)limits.disk_mb, "metadata",
                  metadata ? json_incref(metadata) : json_object(), "allowInternetAccess",
                  json_array_size(hosts) > 0, "network", "allowOut", hosts, "denyOut", "0.0.0.0/0",
                  "lifecycle", "onTimeout", lease->terms.ending == LEASE_KILLS ? "kill" : "pause",
                  "autoResume", lease->terms.resumes_itself));
    return info;
}

bool sandbox_read_timeout(const json_t *body, double *timeout_s, struct error *err)
{
    return json_field_number(body, "timeout", 0, LEASE_MAX_TIMEOUT_S, timeout_s, err);
}

static struct lease *lease_of_wait(const struct kernel_wait *wait)
{
    return lease_find(wait->context, session_id(kernel_session(wait->kernel)));
}

/* Its time counts from now, however long it took to start. */
static void answer(const struct kernel_wait *wait, int status)
{
    struct lease *lease = lease_of_wait(wait);

    if (!lease || lease_is_paused(lease)) {
        http_respond_problem(wait->request, 409, "conflict", "the sandbox ended as it started");
        return;
    }
    lease_renew(lease, lease->terms.timeout_s);
    http_respond_json(wait->request, status, sandbox_model(lease));
}

static void on_created(const struct kernel_wait *wait)
{
    answer(wait, 201);
}

static void on_resumed(const struct kernel_wait *wait)
{
    answer(wait, 200);
}

/* Nobody knows of it, so nobody else would. */
static void discard(const struct kernel_wait *wait, const char *why)
{
    struct lease *lease = lease_of_wait(wait);

    if (lease)
        lease_kill(lease, why, &(struct error){0});
}

/* Its files must not go with a lease that nobody is using. */
static void put_back(const struct kernel_wait *wait, const char *why)
{
    struct lease *lease = lease_of_wait(wait);

    if (lease)
        lease_shelve(lease);
}

void sandbox_answer_created(const struct call *call, struct kernel *kernel, bool may_be_retried)
{
    struct e2b *e2b = call->front;

    kernel_wait_until_ready(e2b->loop,
                            &(struct kernel_wait){.request = call->request,
                                                  .kernel = kernel,
                                                  .context = e2b,
                                                  .on_ready = on_created,
                                                  .on_failure = discard,
                                                  .on_leave = may_be_retried ? NULL : discard});
}

void sandbox_answer_resumed(struct e2b *e2b, struct http_request *request, struct kernel *kernel)
{
    kernel_wait_until_ready(e2b->loop, &(struct kernel_wait){.request = request,
                                                             .kernel = kernel,
                                                             .context = e2b,
                                                             .on_ready = on_resumed,
                                                             .on_failure = put_back});
}
