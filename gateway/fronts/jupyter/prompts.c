#include "gateway/fronts/jupyter/prompts.h"

#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "sessions/session/public.h"

#define SETTING "jupyter_prompts"
#define MAX_CONTENT_BYTES (16 * KIB)

static json_t *prompts_of(const struct kernel *kernel)
{
    return json_object_get(session_record(kernel_session(kernel))->settings, SETTING);
}

/* Takes over `entry`. NULL removes the kernel's. */
static void store_entry(const struct kernel *kernel, json_t *entry)
{
    const struct session *session = kernel_session(kernel);
    json_t *all = json_copy(prompts_of(kernel)) ?: json_object();
    struct error err;

    if (entry)
        json_object_set_new(all, kernel_id(kernel), entry);
    else
        json_object_del(all, kernel_id(kernel));
    if (!record_keep_setting(session_store(session), session_record(session), SETTING, all, &err))
        log_warning(session_id(session), "note its prompt: %s", err.message);
}

static json_t *text_of(struct bytes json)
{
    return json_stringn(json.data, json.len);
}

void prompts_keep(const struct kernel *kernel, const struct message *prompt)
{
    struct bytes content = prompt->parts[PART_CONTENT];

    if (session_is_ending(kernel_session(kernel)))
        return;
    if (content.len > MAX_CONTENT_BYTES)
        content = bytes_is(message_field(prompt, PART_CONTENT, "password"), "true")
                      ? BYTES("{\"prompt\":\"\",\"password\":true}")
                      : BYTES("{\"prompt\":\"\",\"password\":false}");
    store_entry(kernel, json_pack("[ooo]", text_of(prompt->parts[PART_HEADER]),
                                  text_of(prompt->parts[PART_PARENT]), text_of(content)));
}

void prompts_forget(const struct kernel *kernel)
{
    if (prompts_find(kernel).header.len > 0 && !session_is_ending(kernel_session(kernel)))
        store_entry(kernel, NULL);
}

static struct bytes part_of(const json_t *entry, size_t index)
{
    return bytes_of(json_string_value(json_array_get(entry, index)) ?: "");
}

struct prompt prompts_find(const struct kernel *kernel)
{
    const json_t *entry = json_object_get(prompts_of(kernel), kernel_id(kernel));

    return (struct prompt){part_of(entry, 0), part_of(entry, 1), part_of(entry, 2)};
}
