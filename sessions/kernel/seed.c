#include "sessions/kernel/seed.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/kernel/introspection/python.h"
#include "sessions/kernelspec/public.h"
#include "sessions/sandbox/public.h"

#define MODULE "__import__('cellblock_seed').load('live')"
#define MAX_REPORT_BYTES (128 * KIB)

enum {
    MAX_LOSSES = 100,
    FORSAKEN_TIMEOUT_S = 86400,
};

static const char *const loss_kinds[] = {"thread", "task", "process", "socket", "file"};

bool seed_is_possible(const struct kernel *kernel, struct error *err)
{
    return catalog_speaks(kernel_spec(kernel), "python") ||
           error_set(err, ERROR_CONFLICT,
                     "only ipykernel's variables can be copied, and this kernel is \"%s\"",
                     kernel_spec(kernel)->name);
}

static struct query *request_seed(struct kernel *kernel, struct uuid name, bool in_place,
                                  double timeout_s, seed_made *done, void *context,
                                  struct error *err)
{
    AUTO_FREE char *code =
        alloc_format("await " MODULE ".sow('%s', %s)", name.text, in_place ? "True" : "False");
    AUTO_BUFFER struct buffer content = {0};

    query_write_silent(&content, bytes_of(code), MODULE ".report()");
    query_tell(kernel, BYTES(MODULE ".prepare()"));
    return query_send(kernel, "execute_request", buffer_bytes(&content), timeout_s, done, context,
                      err);
}

struct query *seed_make(struct kernel *kernel, struct uuid name, double timeout_s, seed_made *done,
                        void *context, struct error *err)
{
    return request_seed(kernel, name, false, timeout_s, done, context, err);
}

struct query *seed_make_in_place(struct kernel *kernel, struct uuid name, double timeout_s,
                                 seed_made *done, void *context, struct error *err)
{
    return request_seed(kernel, name, true, timeout_s, done, context, err);
}

static void add_loss(json_t *losses, const json_t *loss)
{
    const char *kind = json_string_value(json_object_get(loss, "kind"));
    const char *name = json_string_value(json_object_get(loss, "name"));

    for (size_t i = 0; kind && name && i < ARRAY_LEN(loss_kinds); i++) {
        if (strcmp(kind, loss_kinds[i]) == 0)
            json_array_append_new(losses, json_pack("{ss ss}", "kind", kind, "name", name));
    }
}

void seed_read_losses(const struct message *reply, json_t *losses)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;

    if (!python_read_answer(reply, &text, &ignored) || text.len > MAX_REPORT_BYTES)
        return;

    AUTO_JSON json_t *report = json_parse_object(buffer_bytes(&text), &ignored);
    const json_t *listed = json_object_get(report, "lost");
    for (size_t i = 0; i < json_array_size(listed) && i < MAX_LOSSES; i++)
        add_loss(losses, json_array_get(listed, i));
}

/* Consumes `order`, and takes over the descriptors. */
static void call(struct shim *shim, struct uuid name, json_t *order, struct rights *rights)
{
    struct frame frame = {{.type = REQUEST_CALL_SEED},
                          control_encode(json_pack("{ss so}", "seed", name.text, "order", order))};

    shim_send(shim, frame, rights);
    blob_release(frame.body);
}

int seed_order(const struct sandbox *home, struct uuid name, struct sandbox *elsewhere,
               bool is_last, struct error *err)
{
    struct shim *shim = sandbox_shim(home);
    CLEANUP(rights_close) struct rights rights = {0};

    if (!shim) {
        error_set(err, ERROR_CONFLICT, "the session's jail has ended, and its variables with it");
        return -1;
    }

    int seed_socket = sandbox_make_seed_socket(elsewhere, &rights, err);
    if (seed_socket >= 0)
        call(shim, name, json_pack("{sb}", "last", is_last), &rights);
    return seed_socket;
}

void seed_end(const struct sandbox *home, struct uuid name)
{
    struct shim *shim = sandbox_shim(home);

    if (shim)
        call(shim, name, json_pack("{sb}", "end", true), NULL);
}

struct forsaken {
    const struct sandbox *home;
    struct uuid name;
};

static void end_forsaken(const struct message *reply, const struct error *err, void *context)
{
    const struct forsaken *seed = context;

    seed_end(seed->home, seed->name);
}

/* A kernel answers in order, so it has made the seed by the time that it answers this. */
void seed_forsake(struct kernel *kernel, const struct sandbox *home, struct uuid name)
{
    struct forsaken *seed = alloc_zeroed(sizeof(*seed));

    *seed = (struct forsaken){home, name};
    seed_end(seed->home, name);

    AUTO_BUFFER struct buffer content = {0};
    query_write_silent(&content, BYTES(""), NULL);

    struct query *query = query_send(kernel, "execute_request", buffer_bytes(&content),
                                     FORSAKEN_TIMEOUT_S, end_forsaken, seed, &(struct error){0});
    if (query)
        query_own_context(query);
    else
        free(seed);
}
