#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/build_stream.h"
#include "gateway/fronts/v1/front.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/kernel/public.h"
#include "sessions/kernelspec/public.h"

static void on_answer(struct bytes answer, const struct error *err, void *request)
{
    if (err)
        http_respond_error(request, err);
    else
        http_respond(request, 200, "application/json", answer);
}

static void on_client_left(void *query)
{
    query_cancel(query);
}

static struct answer_receiver listener_for(const struct call *call)
{
    return (struct answer_receiver){on_answer, call->request};
}

static bool await_answer(const struct call *call, struct query *query)
{
    if (query)
        http_request_on_cancel(call->request, on_client_left, query);
    return query != NULL;
}

static bool list_variables(const struct call *call, struct error *err)
{
    const char *name = http_request_query(call->request, "kernel");
    struct session *session = v1_find_loaded(call, err);
    struct kernel *kernel = session ? session_choose_kernel(session, name, err) : NULL;

    return kernel && await_answer(call, introspect_variables(kernel, listener_for(call), err));
}

/* Reads the code and the cursor, and returns the kernel to ask about them. */
static struct kernel *read_question(const struct call *call, const char *const keys[],
                                    struct code_position *cursor, struct error *err)
{
    struct session *session = v1_find_loaded(call, err);
    const char *code = NULL;
    const char *name = NULL;

    cursor->position = -1;
    if (!session || !json_field_only(call->body, keys, err) ||
        !json_field_require(call->body, "code", err) ||
        !json_field_string(call->body, "code", &code, err) ||
        !json_field_string(call->body, "kernel", &name, err) ||
        !json_field_integer(call->body, "cursor_pos", 0, INT32_MAX, &cursor->position, err))
        return NULL;
    if (name && strcasecmp(name, SQL_KERNEL) == 0) {
        error_set(err, ERROR_INVALID, "SQL has no completion or inspection");
        return NULL;
    }
    cursor->code = bytes_of(code);
    return session_choose_kernel(session, name, err);
}

static bool complete(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"code", "cursor_pos", "kernel", NULL};
    struct code_position cursor;
    struct kernel *kernel = read_question(call, keys, &cursor, err);

    return kernel &&
           await_answer(call, introspect_complete(kernel, cursor, listener_for(call), err));
}

static bool inspect(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"code", "cursor_pos", "detail_level", "kernel", NULL};
    struct code_position cursor;
    int64_t detail = 0;

    if (!json_field_integer(call->body, "detail_level", 0, 1, &detail, err))
        return false;

    struct kernel *kernel = read_question(call, keys, &cursor, err);
    return kernel && await_answer(call, introspect_inspect(kernel, cursor, (int)detail,
                                                           listener_for(call), err));
}

/* `claimed` holds the words that already mean another kernel. */
static json_t *describe_spec(const struct kernelspec *spec, struct string_list *claimed)
{
    AUTO_STRINGS struct string_list words = {0};
    json_t *aliases = json_array();

    catalog_list_aliases(spec, &words);
    for (size_t i = 0; i < words.count; i++) {
        if (string_list_has(claimed, words.items[i]))
            continue;
        string_list_add(claimed, words.items[i]);
        json_array_append_new(aliases, json_lossy_string(words.items[i]));
    }
    return json_pack("{ss sO sO so}", "name", spec->name, "display_name",
                     json_object_get(spec->json, "display_name"), "language",
                     json_object_get(spec->json, "language"), "aliases", aliases);
}

/* The call's body stands for the query. `*pulling` is set as by ops_provide. */
static json_t *make_listing(const struct call *call, struct pending **pulling, struct error *err)
{
    const struct v1 *v1 = call->front;
    const char *name = json_string_value(json_object_get(call->body, "profile"));
    struct profile *chosen = owner_choose_profile(call->caller, v1->options->profiles, name, err);
    struct provide_plan plan = {.wishes = call->body};
    const struct profile *profile =
        chosen ? ops_provide_catalog(v1->manager, call->caller, chosen, plan, pulling, err) : NULL;

    if (!profile)
        return NULL;

    AUTO_FREE char *usual = catalog_default(profile, v1->options->default_kernel);
    AUTO_STRINGS struct string_list names = {0};
    AUTO_STRINGS struct string_list claimed = {0};
    json_t *kernels = json_array();

    /* The default goes first, because it has the first claim to its language. */
    string_list_add(&names, usual);
    catalog_list(profile, &claimed);
    string_list_extend(&names, &claimed);
    for (size_t i = 0; i < names.count; i++) {
        bool is_repeated = i > 0 && strcmp(names.items[i], usual) == 0;
        struct kernelspec *spec = is_repeated ? NULL : catalog_load(profile, names.items[i], err);

        if (spec)
            json_array_append_new(kernels, describe_spec(spec, &claimed));
        kernelspec_free(spec);
    }
    if (string_list_has(&claimed, "python")) {
        json_array_append_new(kernels,
                              json_pack("{ss ss ss s[]}", "name", SQL_KERNEL, "display_name",
                                        "SQL (DuckDB)", "language", "sql", "aliases"));
    }
    return json_pack("{so ss}", "kernels", kernels, "default", usual);
}

static void stream_listing(struct build_stream *stream)
{
    struct pending *pulling = NULL;
    struct error err;
    json_t *listing = make_listing(&stream->call, &pulling, &err);

    if (listing)
        build_stream_end(stream, "kernels", listing);
    else if (pulling)
        build_stream_follow(stream, pulling);
    else
        build_stream_fail(stream, &err);
}

static bool list_kernels(const struct call *call, struct error *err)
{
    static const struct build_stream_kind kind = {"error", stream_listing};
    const char *profile = http_request_query(call->request, "profile");
    const char *image = http_request_query(call->request, "image");
    AUTO_JSON json_t *query =
        json_pack("{so* so*}", "profile", profile ? json_lossy_string(profile) : NULL, "image",
                  image ? json_lossy_string(image) : NULL);
    struct call own = *call;
    struct pending *pulling = NULL;
    enum v1_mode mode;

    own.body = query;
    if (!v1_read_mode(&own, &mode, err))
        return false;

    json_t *listing = make_listing(&own, &pulling, err);
    if (listing)
        http_respond_json(call->request, 200, listing);
    else if (pulling && mode == V1_STREAM)
        build_stream_open(&own, &(struct idempotency){0}, pulling, &kind);
    else
        return later_answer(call, pulling, (struct later){.again = list_kernels});
    return true;
}

V1_LOADED(list_variables)
V1_LOADED(complete)
V1_LOADED(inspect)

const struct route v1_introspection_routes[] = {
    {"GET", "/v1/kernels", 0, list_kernels, NULL},
    {"GET", "/v1/sessions/{id}/variables", 0, list_variables_loaded_awake, &by_id},
    {"POST", "/v1/sessions/{id}/complete", ROUTE_JSON, complete_loaded_awake, &by_id},
    {"POST", "/v1/sessions/{id}/inspect", ROUTE_JSON, inspect_loaded_awake, &by_id},
    {0},
};
