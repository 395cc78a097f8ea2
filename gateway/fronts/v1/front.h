#pragma once

#include "gateway/server/front_options.h"
#include "gateway/server/router.h"
#include "sessions/session/public.h"

/* The /v1 API, which docs/openapi.yaml describes. This is the `front` of each of its calls. */
struct v1 {
    struct event_base *loop;
    struct manager *manager;
    struct store *store;
    const struct v1_options *options;
    char *sessions_url; /* /v1/sessions, under the base URL */
    int64_t keepalive_ms;
};

/* Everything given but `base_url` must outlive it. routes.h adds its routes. */
struct v1 *v1_front_new(struct event_base *loop, struct manager *manager,
                        const struct v1_options *options, const char *base_url);
void v1_front_free(struct v1 *v1);

/* The session that a call's first parameter names, if the caller may see it. */
bool v1_find(const struct call *call, struct found *found, struct error *err);

/* A session that has stopped is an ERROR_CONFLICT that says how to run it again. */
struct session *v1_find_running(const struct call *call, struct error *err);

typedef bool v1_handler(const struct call *call, struct error *err);

/* Wakes the call's session if it is asleep, and has `handle` serve the call. If it is still going
 * to sleep, `again` serves the call later. */
bool v1_wake(const struct call *call, v1_handler *handle, v1_handler *again, struct error *err);

/* Defines `handle`_awake, for the table of a route that needs its session to be running. */
#define V1_AWAKE(handle)                                                   \
    static bool handle##_awake(const struct call *call, struct error *err) \
    {                                                                      \
        return v1_wake(call, handle, handle##_awake, err);                 \
    }

/* Has `handle` serve the call once its session's variables are back, or after OPS_READY_WAIT_S. */
bool v1_await_variables(const struct call *call, v1_handler *handle, struct error *err);

/* As v1_find_running, but a session whose variables are on their way is an ERROR_UNAVAILABLE. */
struct session *v1_find_loaded(const struct call *call, struct error *err);

/* Defines `handle`_loaded_awake, for a route that puts a question to a kernel. Unlike a cell, a
 * question waits in no queue, and would get ahead of the variables. */
#define V1_LOADED(handle)                                                   \
    static bool handle##_loaded(const struct call *call, struct error *err) \
    {                                                                       \
        return v1_await_variables(call, handle, err);                       \
    }                                                                       \
    V1_AWAKE(handle##_loaded)

/* Leaves `*out` alone if the query parameter is absent. */
bool v1_query_integer(const struct call *call, const char *name, int64_t lowest, int64_t highest,
                      int64_t *out, struct error *err);
bool v1_query_number(const struct call *call, const char *name, double lowest, double highest,
                     double *out, struct error *err);

/* true or false, in any case. An absent one is false. */
bool v1_query_switch(const struct call *call, const char *name, bool *is_on, struct error *err);

/* The most that any `timeout_s` or `wait_s` may be. */
#define V1_LONGEST_S (30.0 * 86400)

/* How a caller takes a result that is not there yet. */
enum v1_mode {
    V1_WAIT,
    V1_STREAM,
    V1_DETACH,
};

/* From the body's "mode", or else from the Accept header. */
bool v1_read_mode(const struct call *call, enum v1_mode *mode, struct error *err);

/* From the Idempotency-Key header. The key lasts as long as the request. */
bool v1_read_idempotency(const struct call *call, struct idempotency *idempotency,
                         struct error *err);
