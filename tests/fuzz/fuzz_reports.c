/* What the helpers that face a jail tell the gateway, and what the gateway tells the proxy. */

#include <assert.h>

#include "protocol/base/json_field.h"
#include "protocol/base/utf8.h"
#include "protocol/egress/control.h"
#include "sessions/sandbox/limits/death.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_event(const json_t *packet)
{
    struct egress_event event;
    struct error err;

    if (!egress_event_read(packet, &event, &err))
        return;
    assert(egress_verdict_name(event.verdict));

    AUTO_JSON json_t *first = egress_event_packet(&event);
    assert(egress_event_read(first, &event, &err));

    AUTO_JSON json_t *second = egress_event_packet(&event);
    assert(json_equal(first, second));
}

/* A new packet with the same meaning, or NULL if this one is refused. */
static json_t *rewrite_start(const json_t *packet)
{
    AUTO_EGRESS_POLICY struct egress_policy policy = {0};
    struct egress_settings settings;
    int64_t serial = 0;
    struct error err;

    if (!egress_settings_read(packet, &settings, &err) ||
        !egress_update_read(packet, &policy, &serial, &err))
        return NULL;
    return egress_start_packet(&settings, &policy, serial);
}

static void check_start(const json_t *packet)
{
    AUTO_JSON json_t *first = rewrite_start(packet);
    AUTO_JSON json_t *second = first ? rewrite_start(first) : NULL;

    assert(!first || json_equal(first, second));
}

static void check_death(const json_t *outcome, bool was_starting)
{
    struct death death;

    death_read(&death, outcome, was_starting);
    assert(death.reason && utf8_is_valid(bytes_of(death.text)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    AUTO_JSON json_t *json = json_parse_object((struct bytes){(const char *)data, size}, &err);

    if (json) {
        check_event(json);
        check_start(json);
        check_death(json, size % 2);
    }
    return 0;
}
