#include "sessions/kernel/saved/dialect.h"

#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/embed.h"
#include "protocol/base/json_raw.h"
#include "protocol/ipc/jail_plan.h"
#include "sessions/kernel/internal_requests.h"
#include "sessions/kernel/introspection/python.h"
#include "sessions/kernelspec/public.h"

extern const char saved_python_modules[], saved_python_modules_end[], saved_r_script[];
EMBED_BYTES(saved_python_modules, "saved_state.modules");
EMBED(saved_r_script, "kernel-shim/r/saved_state.R");

static struct query *ask_python(struct kernel *kernel, struct bytes order, double timeout_s,
                                dialect_answered *done, void *context, struct error *err)
{
    AUTO_BUFFER struct buffer call = {0};

    buffer_add(&call, "obey(");
    python_add_literal(&call, order);
    buffer_add(&call, ")");
    return python_ask(kernel, PYTHON_TRANSFER, call.data, timeout_s, done, context, err);
}

static json_t *call_python(struct uuid name, bool is_save)
{
    return json_pack("{ss s{}}", "seed", name.text, "order");
}

static struct bytes greet_python(void)
{
    return (struct bytes){saved_python_modules,
                          (uintptr_t)saved_python_modules_end - (uintptr_t)saved_python_modules};
}

static struct query *ask_r(struct kernel *kernel, struct bytes order, double timeout_s,
                           dialect_answered *done, void *context, struct error *err)
{
    AUTO_BUFFER struct buffer code = {0};
    AUTO_BUFFER struct buffer content = {0};

    buffer_format(&code, "base::eval(base::quote(%s), base::baseenv())('%s', '%s', '",
                  saved_r_script, INTERNAL_REQUESTS_ANSWER_TYPE, JAIL_RUN_DIR);
    base64_encode(order, &code);
    buffer_add(&code, "')");
    query_write_silent(&content, buffer_bytes(&code), NULL);

    struct query *query = query_send(kernel, "execute_request", buffer_bytes(&content), timeout_s,
                                     done, context, err);
    if (query)
        query_expect_display(query);
    return query;
}

static bool read_r_answer(const struct message *display, struct buffer *out, struct error *err)
{
    struct bytes data = message_field(display, PART_CONTENT, "data");

    json_raw_decode(json_raw_member(data, INTERNAL_REQUESTS_ANSWER_TYPE), out);
    return true;
}

/* R cannot take a descriptor, so init joins the socket to a FIFO. */
static json_t *call_r(struct uuid name, bool is_save)
{
    return json_pack("{ss++ sb}", "fifo", JAIL_RUN_DIR, "/", name.text, "inward", !is_save);
}

static struct bytes greet_r(void)
{
    return BYTES("");
}

const struct dialect *dialect_of(const struct kernel *kernel)
{
    static const struct dialect python = {ask_python, python_read_answer, call_python, greet_python,
                                          PUMP_SEND_RANGES};
    static const struct dialect r = {ask_r, read_r_answer, call_r, greet_r, PUMP_SEND_ALL};

    if (catalog_speaks(kernel_spec(kernel), "python"))
        return &python;
    return catalog_speaks(kernel_spec(kernel), "r") ? &r : NULL;
}
