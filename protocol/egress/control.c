#include "protocol/egress/control.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

enum {
    PORT_DNS = 53,
    MAX_EVENT_TEXT_BYTES = 1024,
};

static bool add_nameserver(struct egress_nameservers *nameservers, const char *text,
                           struct error *err)
{
    struct egress_target server;

    if (nameservers->count == EGRESS_MAX_NAMESERVERS)
        return error_set(err, ERROR_INVALID, "at most %d are allowed", EGRESS_MAX_NAMESERVERS);
    if (!egress_target_parse(bytes_of(text), PORT_DNS, &server, err))
        return false;
    if (!server.host.is_address)
        return error_set(err, ERROR_INVALID, "expected an address, not a name");
    nameservers->items[nameservers->count++] = server;
    return true;
}

bool egress_nameservers_read(const json_t *object, const char *key,
                             struct egress_nameservers *nameservers, struct error *err)
{
    AUTO_STRINGS struct string_list texts = {0};

    if (!json_field_strings(object, key, &texts, err))
        return false;
    for (size_t i = 0; i < texts.count; i++) {
        if (!add_nameserver(nameservers, texts.items[i], err))
            return error_wrap(err, "\"%s\": \"%.300s\"", key, texts.items[i]);
    }
    return true;
}

json_t *egress_update_packet(const struct egress_policy *policy, int64_t serial)
{
    return alloc_check(json_pack("{sI so so}", "serial", (json_int_t)serial, "allow",
                                 egress_rules_to_json(&policy->allow), "allow_private",
                                 egress_ranges_to_json(&policy->allow_private)));
}

json_t *egress_start_packet(const struct egress_settings *settings,
                            const struct egress_policy *policy, int64_t serial)
{
    json_t *packet = egress_update_packet(policy, serial);
    json_t *nameservers = alloc_check(json_array());

    for (size_t i = 0; i < settings->nameservers.count; i++) {
        const struct egress_target *server = &settings->nameservers.items[i];

        json_array_append_new(nameservers, json_sprintf("%s:%u", server->host.text, server->port));
    }
    json_object_set_new(packet, "nameservers", nameservers);
    json_object_set_new(packet, "host_id", json_integer(settings->host_id));
    json_object_set_new(packet, "idle_ms", json_integer(settings->idle_ms));
    json_object_set_new(packet, "head_ms", json_integer(settings->head_ms));
    json_object_set_new(packet, "connect_ms", json_integer(settings->connect_ms));
    return packet;
}

static bool read_time(const json_t *packet, const char *key, int64_t default_ms, int64_t *out_ms,
                      struct error *err)
{
    if (!json_field_integer(packet, key, 0, INT32_MAX, out_ms, err))
        return false;
    if (*out_ms == 0)
        *out_ms = default_ms;
    return true;
}

bool egress_settings_read(const json_t *packet, struct egress_settings *settings, struct error *err)
{
    int64_t host_id = 0;

    *settings = (struct egress_settings){0};
    if (!json_field_require(packet, "host_id", err) ||
        !json_field_integer(packet, "host_id", 0, UINT32_MAX - 1, &host_id, err))
        return false;
    settings->host_id = (uid_t)host_id;
    return egress_nameservers_read(packet, "nameservers", &settings->nameservers, err) &&
           read_time(packet, "idle_ms", EGRESS_DEFAULT_IDLE_MS, &settings->idle_ms, err) &&
           read_time(packet, "head_ms", EGRESS_DEFAULT_HEAD_MS, &settings->head_ms, err) &&
           read_time(packet, "connect_ms", EGRESS_DEFAULT_CONNECT_MS, &settings->connect_ms, err);
}

bool egress_update_read(const json_t *packet, struct egress_policy *policy, int64_t *serial,
                        struct error *err)
{
    return json_field_require(packet, "serial", err) &&
           json_field_integer(packet, "serial", 0, INT64_MAX, serial, err) &&
           egress_rules_read(packet, "allow", &policy->allow, err) &&
           egress_ranges_read(packet, "allow_private", &policy->allow_private, err);
}

const char *egress_verdict_name(enum egress_verdict verdict)
{
    static const char *const names[EGRESS_VERDICT_COUNT] = {
        [EGRESS_ALLOWED] = "allowed",
        [EGRESS_REFUSED] = "refused",
        [EGRESS_FAILED] = "failed",
    };

    return names[verdict];
}

json_t *egress_event_packet(const struct egress_event *event)
{
    return alloc_check(json_pack("{si sI sI si ss* si ss* ss*}", "kind", (int)event->kind, "serial",
                                 (json_int_t)event->serial, "count", (json_int_t)event->count,
                                 "verdict", (int)event->verdict, "host", event->host, "port",
                                 (int)event->port, "address", event->address, "reason",
                                 event->reason));
}

static bool read_text(const json_t *packet, const char *key, const char **out, struct error *err)
{
    *out = "";
    if (!json_field_string(packet, key, out, err))
        return false;
    return strlen(*out) <= MAX_EVENT_TEXT_BYTES ||
           error_set(err, ERROR_INVALID, "\"%s\" exceeds %d bytes", key, MAX_EVENT_TEXT_BYTES);
}

bool egress_event_read(const json_t *packet, struct egress_event *event, struct error *err)
{
    int64_t kind = 0;
    int64_t verdict = 0;
    int64_t port = 0;

    *event = (struct egress_event){0};
    if (!json_field_require(packet, "kind", err) ||
        !json_field_integer(packet, "kind", 0, EGRESS_EVENT_FATAL, &kind, err) ||
        !json_field_integer(packet, "verdict", 0, EGRESS_VERDICT_COUNT - 1, &verdict, err) ||
        !json_field_integer(packet, "port", 0, UINT16_MAX, &port, err))
        return false;
    event->kind = (enum egress_event_kind)kind;
    event->verdict = (enum egress_verdict)verdict;
    event->port = (uint16_t)port;
    return json_field_integer(packet, "serial", 0, INT64_MAX, &event->serial, err) &&
           json_field_integer(packet, "count", 0, INT64_MAX, &event->count, err) &&
           read_text(packet, "host", &event->host, err) &&
           read_text(packet, "address", &event->address, err) &&
           read_text(packet, "reason", &event->reason, err);
}
