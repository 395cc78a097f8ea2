#include "gateway/fronts/v1/front.h"

#include <math.h>
#include <stdlib.h>

#include "gateway/fronts/common/idempotency.h"
#include "gateway/fronts/common/later.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

struct v1 *v1_front_new(struct event_base *loop, struct manager *manager,
                        const struct v1_options *options, const char *base_url)
{
    struct v1 *v1 = alloc_zeroed(sizeof(*v1));

    v1->loop = loop;
    v1->manager = manager;
    v1->store = manager_store(manager);
    v1->options = options;
    v1->sessions_url = alloc_format("%s/v1/sessions", base_url);
    v1->keepalive_ms = (int64_t)(options->keepalive_s * 1000);
    return v1;
}

void v1_front_free(struct v1 *v1)
{
    if (!v1)
        return;
    free(v1->sessions_url);
    free(v1);
}

bool v1_find(const struct call *call, struct found *found, struct error *err)
{
    const struct v1 *v1 = call->front;

    return ops_find(v1->manager, call->caller, call->params[0], found, err);
}

struct session *v1_find_running(const struct call *call, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!v1_find(call, &found, err))
        return NULL;
    if (!found.session && saved_manifest(found.record)) {
        error_set(err, ERROR_CONFLICT,
                  "the session has stopped (%s); POST to its /resume to wake it",
                  found.record->stop_reason ?: "for no known reason");
    } else if (!found.session) {
        error_set(
            err, ERROR_CONFLICT,
            "the session has stopped (%s) and its variables are gone; POST to its /restart "
            "to go on with its files and notebook, with {\"replay\": true} to run its cells again",
            found.record->stop_reason ? found.record->stop_reason : "for no known reason");
    }
    return found.session;
}

struct session *v1_find_loaded(const struct call *call, struct error *err)
{
    struct session *session = v1_find_running(call, err);

    if (!session || !session_holds_code_back(session))
        return session;
    error_set(err, ERROR_UNAVAILABLE, "the session's variables are still being loaded or saved");
    return NULL;
}

bool v1_await_variables(const struct call *call, v1_handler *handle, struct error *err)
{
    const struct v1 *v1 = call->front;
    struct session *session = v1_find_running(call, err);

    if (!session)
        return false;
    if (!session_holds_code_back(session))
        return handle(call, err);
    return later_answer(call, ops_await_awake(v1->manager, session, OPS_READY_WAIT_S),
                        (struct later){.again = handle});
}

bool v1_wake(const struct call *call, v1_handler *handle, v1_handler *again, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};

    if (!v1_find(call, &found, err))
        return false;
    if (!found.session && !saved_manifest(found.record))
        return handle(call, err);
    return later_answer(call, ops_await_resumable(v1->manager, found.record->id.text),
                        (struct later){.again = again}) ||
           (ops_wake(v1->manager, call->caller, &found, v1->options->profiles, err) &&
            handle(call, err));
}

bool v1_query_number(const struct call *call, const char *name, double lowest, double highest,
                     double *out, struct error *err)
{
    const char *text = http_request_query(call->request, name);
    char *end = NULL;
    double value = text ? strtod(text, &end) : 0;

    if (!text)
        return true;
    if (end == text || *end != '\0' || !(value >= lowest && value <= highest)) {
        return error_set(err, ERROR_INVALID, "\"%s\" must be a number from %.15g to %.15g", name,
                         lowest, highest);
    }
    *out = value;
    return true;
}

bool v1_query_integer(const struct call *call, const char *name, int64_t lowest, int64_t highest,
                      int64_t *out, struct error *err)
{
    double value = NAN;

    if (!v1_query_number(call, name, (double)lowest, fmin((double)highest, 0x1p53), &value, err))
        return false;
    if (isnan(value))
        return true;
    *out = (int64_t)value;
    return (double)*out == value ||
           error_set(err, ERROR_INVALID, "\"%s\" must be a whole number", name);
}

bool v1_query_switch(const struct call *call, const char *name, bool *is_on, struct error *err)
{
    const char *text = http_request_query(call->request, name) ?: "false";

    *is_on = strcasecmp(text, "true") == 0;
    return *is_on || strcasecmp(text, "false") == 0 ||
           error_set(err, ERROR_INVALID, "\"%s\" must be true or false", name);
}

/* Clients often list fallbacks, or parameters, after the type that they want. */
static bool prefers_events(const struct http_request *request)
{
    static const char events[] = "text/event-stream";
    const char *accept = http_request_header(request, "Accept") ?: "";

    return strcspn(accept, ",; ") == strlen(events) &&
           strncasecmp(accept, events, strlen(events)) == 0;
}

bool v1_read_mode(const struct call *call, enum v1_mode *mode, struct error *err)
{
    static const char *const names[] = {"wait", "stream", "detach"};
    const char *name = prefers_events(call->request) ? "stream" : "wait";

    if (!json_field_string(call->body, "mode", &name, err))
        return false;
    for (*mode = V1_WAIT; *mode <= V1_DETACH; (*mode)++) {
        if (strcmp(name, names[*mode]) == 0)
            return true;
    }
    return error_set(err, ERROR_INVALID, "\"mode\" must be \"wait\", \"stream\" or \"detach\"");
}

bool v1_read_idempotency(const struct call *call, struct idempotency *idempotency,
                         struct error *err)
{
    /* A retry may ask for the same result in another way. */
    AUTO_JSON json_t *essence = json_copy(call->body);
    json_object_del(essence, "mode");
    json_object_del(essence, "inline_bytes");
    return idempotency_read(call->request, essence, idempotency, err);
}
