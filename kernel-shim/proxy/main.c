/* cellblock-proxy: a session's way out of its jail. protocol/egress/control.h is its contract. */

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernel-shim/confine/self_sandbox.h"
#include "kernel-shim/proxy/server.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/packet.h"

/* Twice what EGRESS_MAX_CONNECTIONS can hold, with two buffers of 128 KiB each. */
#define MAX_MEMORY_BYTES (128 * MIB)

/* Each may then also hold a mebibyte that it has inflated, in a buffer of two. */
#define MAX_INSPECTING_BYTES (768 * MIB)

static bool read_secrets(struct proxy_context *context, const json_t *packet, struct error *err)
{
    const char *certificate = "";
    const char *key = "";
    const char *ca_file = NULL;

    if (!egress_secrets_read(json_object_get(packet, "secrets"), &context->secrets, err) ||
        !egress_secrets_read(json_object_get(packet, "profile_secrets"), &context->secrets, err) ||
        !json_field_string(packet, "authority", &certificate, err) ||
        !json_field_string(packet, "authority_key", &key, err) ||
        !json_field_string(packet, "ca_file", &ca_file, err))
        return false;
    return context->secrets.count == 0 ||
           (context->tls = proxy_tls_new(certificate, key, ca_file, err));
}

static bool read_start_packet(struct proxy_context *context, int64_t *serial, struct error *err)
{
    struct pollfd control = {.fd = EGRESS_CONTROL_FD, .events = POLLIN};

    if (TEMP_FAILURE_RETRY(poll(&control, 1, -1)) < 0)
        return error_errno(err, "wait for the gateway");

    AUTO_JSON json_t *packet = packet_receive(EGRESS_CONTROL_FD, NULL, err);

    return packet && egress_settings_read(packet, &context->settings, err) &&
           egress_update_read(packet, &context->policy, serial, err) &&
           egress_upstream_read(json_object_get(packet, "upstream"), &context->upstream, err) &&
           read_secrets(context, packet, err);
}

/* All that needs the host's files or netlink, which the self-sandbox takes away. */
static bool prepare(struct proxy_context *context, struct error *err)
{
    context->base = event_base_new();
    if (!context->base)
        return error_errno(err, "create the event loop");
    context->reporter = proxy_reporter_new(context->base, EGRESS_CONTROL_FD);
    context->resolver = proxy_resolver_new(context->base, &context->settings.nameservers, err);
    return context->resolver && egress_ranges_add_interfaces(&context->own_addresses, err);
}

static bool run(struct proxy_context *context, struct error *err)
{
    int64_t serial = 0;

    if (!fd_set_nonblocking(EGRESS_CONTROL_FD, err) || !fd_set_nonblocking(EGRESS_LISTENER_FD, err))
        return error_wrap(err, "only the gateway can start this program");
    if (!read_start_packet(context, &serial, err) || !prepare(context, err))
        return false;

    struct self_sandbox self_sandbox = {
        .host_id = context->settings.host_id,
        .max_memory_bytes =
            context->tls || context->upstream.login ? MAX_INSPECTING_BYTES : MAX_MEMORY_BYTES,
        .network = SELF_SANDBOX_HOST_NETWORK,
    };

    return self_sandbox_enter(&self_sandbox, err) && proxy_server_run(context, serial, err);
}

static void report_fatal(const char *reason)
{
    AUTO_JSON json_t *packet =
        egress_event_packet(&(struct egress_event){.kind = EGRESS_EVENT_FATAL, .reason = reason});
    struct error err;

    if (!packet_send(EGRESS_CONTROL_FD, packet, NULL, &err))
        log_error(NULL, "egress proxy: %s", reason);
}

/* Were a packet left unread, the gateway would see a reset ahead of our last events. */
static void drain_control(void)
{
    char byte;

    shutdown(EGRESS_CONTROL_FD, SHUT_RD);
    while (recv(EGRESS_CONTROL_FD, &byte, 1, MSG_DONTWAIT) > 0)
        continue;
}

int main(void)
{
    struct proxy_context context = {0};
    struct error err;

    signal(SIGPIPE, SIG_IGN);

    bool served = run(&context, &err);

    if (!served)
        report_fatal(err.message);
    drain_control();

    /* Exit handlers, such as a sanitizer's, may want files that are out of reach by now. */
    _exit(served ? EXIT_SUCCESS : EXIT_FAILURE);
}
