#include "sessions/session/sleep/losses.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/session/private.h"

#define SETTING "untold"

enum {
    MAX_LOSSES = 64
};

struct listener {
    struct observer observer;
    struct session *session;
    struct kernel *kernel;
};

void losses_add(const struct record *record, const json_t *losses)
{
    json_t *all = json_copy(json_object_get(record->settings, SETTING)) ?: json_array();

    for (size_t i = 0; i < json_array_size(losses) && json_array_size(all) < MAX_LOSSES; i++)
        json_array_append(all, json_array_get(losses, i));
    if (json_array_size(all) > 0)
        json_object_set(record->settings, SETTING, all);
    json_decref(all);
}

/* If the store refuses, the worst that follows is a second notice. */
void losses_forget(struct session *session)
{
    if (json_object_del(session->record.settings, SETTING) == 0 && !session_is_ending(session))
        record_save(session->manager->store, &session->record, &(struct error){0});
}

static void describe(const json_t *loss, struct buffer *text)
{
    const char *kind = json_string_value(json_object_get(loss, "kind")) ?: "";
    const char *name = json_string_value(json_object_get(loss, "name")) ?: "";
    const char *reason = json_string_value(json_object_get(loss, "reason"));

    buffer_add(text, text->len > 0 ? "; " : "");
    if (reason)
        buffer_format(text, "the %s of %s (%s)", kind, name, reason);
    else
        buffer_format(text, "the %s %s", kind, name);
}

static void on_message(struct message *message, uint64_t client, void *context)
{
    const struct listener *listener = context;
    struct session *session = listener->session;
    AUTO_BUFFER struct buffer text = {0};

    if (!message_is(message, "execute_input") || session->state == SESSION_RECOVERING)
        return;

    const json_t *losses = json_object_get(session->record.settings, SETTING);
    for (size_t i = 0; i < json_array_size(losses); i++)
        describe(json_array_get(losses, i), &text);
    if (text.len == 0)
        return;
    losses_forget(session);
    kernel_publish(listener->kernel,
                   compose_notice(kernel_author(listener->kernel), message->parts[PART_PARENT],
                                  "The session was brought back without %s.", text.data));
}

static void on_change(enum kernel_change change, void *context)
{
    struct listener *listener = context;

    if (change != KERNEL_GONE)
        return;
    observer_remove(&listener->observer);
    free(listener);
}

void losses_follow_kernel(struct session *session, struct kernel *kernel)
{
    if (!session->waking && !json_object_get(session->record.settings, SETTING) &&
        session->state != SESSION_RECOVERING)
        return;

    struct listener *listener = alloc_zeroed(sizeof(*listener));
    *listener = (struct listener){
        .observer = {.on_message = on_message, .on_change = on_change, .context = listener},
        .session = session,
        .kernel = kernel};
    kernel_observe(kernel, &listener->observer);
}
