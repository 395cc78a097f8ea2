#include "sessions/kernel/handover.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/log.h"
#include "sessions/kernel/introspection/python.h"
#include "sessions/kernel/introspection/table.h"
#include "sessions/kernel/kernel_state.h"
#include "sessions/kernel/starter.h"

enum {
    TIMEOUT_S = 600
};

/* Lists what `wanted` adds. Returns false if it differs in any other way. */
static bool find_additions(const struct launch *own, const struct launch *wanted, json_t *added)
{
    AUTO_STRINGS struct string_list had = {0};
    AUTO_STRINGS struct string_list needs = {0};
    struct error err;

    if (!json_field_strings(own->request, "env", &had, &err) ||
        !json_field_strings(wanted->request, "env", &needs, &err))
        return false;
    for (size_t i = 0; i < needs.count; i++) {
        if (string_list_has(&had, needs.items[i]))
            continue;
        if (!bytes_starts_with(bytes_of(needs.items[i]), "KERNEL_"))
            return false;
        json_array_append_new(added, json_string(needs.items[i]));
    }
    return needs.count - json_array_size(added) == had.count;
}

static bool agree_on(const struct launch *own, const struct launch *wanted, const char *key)
{
    return json_equal(json_object_get(own->request, key), json_object_get(wanted->request, key));
}

static void on_settled(const struct message *reply, const struct error *err, void *context)
{
    if (err)
        log_debug(NULL, "hand over a spare kernel: %s", err->message);
}

static bool tell(struct kernel *spare, const char *cwd, json_t *added)
{
    AUTO_JSON json_t *changes = json_pack("{ss sO}", "cwd", cwd, "env", added);
    AUTO_FREE char *text = json_to_text(changes);
    AUTO_BUFFER struct buffer code = {0};
    AUTO_BUFFER struct buffer content = {0};
    struct error err;

    buffer_add(&code, "__import__('cellblock_seed').load('pooled').settle_in(");
    python_add_literal(&code, bytes_of(text));
    buffer_add(&code, ")");
    query_write_silent(&content, buffer_bytes(&code), NULL);
    return query_send(spare, "execute_request", buffer_bytes(&content), TIMEOUT_S, on_settled, NULL,
                      &err) != NULL;
}

void handover_limber_up(struct kernel *spare)
{
    AUTO_BUFFER struct buffer content = {0};

    query_write_silent(&content, BYTES("0 + 0"), "0");
    if (!template_suits(kernel_starter(spare)->launch))
        return;
    table_prepare(spare);
    query_send(spare, "execute_request", buffer_bytes(&content), TIMEOUT_S, on_settled, NULL,
               &(struct error){0});
}

bool handover_has_prepared_tables(const struct kernel *kernel)
{
    return kernel->is_claimed && template_suits(&kernel->launch);
}

bool handover_begin(struct kernel *spare, const struct launch *wanted)
{
    const struct launch *own = kernel_starter(spare)->launch;
    AUTO_JSON json_t *added = json_array();

    if (strcmp(own->spec_name, wanted->spec_name) != 0 || !agree_on(own, wanted, "argv") ||
        !agree_on(own, wanted, "interrupt_by_message") || !find_additions(own, wanted, added))
        return false;
    if (json_array_size(added) == 0 && agree_on(own, wanted, "cwd"))
        return true;
    return template_suits(own) && tell(spare, launch_cwd(wanted), added);
}
