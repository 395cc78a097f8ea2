#include "kernel-shim/tunnel/guest_end.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "kernel-shim/init/packets.h"
#include "kernel-shim/tunnel/tunnel.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/egress/control.h"

enum {
    /* Nothing tells of a new listener. Ticks are closest just after a process has started. */
    SHORTEST_TICK_MS = 10,
    LONGEST_TICK_MS = 500,
    TICKS_PER_AGE = 16,

    CLOCK_PERIOD_MS = 60 * 1000,
    CLOCK_RETRY_MS = 2000,
    CLOCK_PATIENCE_MS = 250, /* a later answer may have lain through a pause */
};

struct guest_end {
    const struct guest_handlers *handlers;
    void *context;
    struct tunnel *tunnel;
    int proxy;
    struct listeners listeners;
    uint16_t ports[LISTENERS_MAX];
    size_t port_count;
    int64_t spawned_ms;
    int64_t next_tick_ms;
    int64_t clock_asked_ms; /* 0 once it is answered */
    int64_t next_clock_ms;
    bool is_ready;
};

static void report_ports(void *context)
{
    struct guest_end *end = context;
    uint16_t ports[LISTENERS_MAX];
    size_t count = listeners_read(&end->listeners, ports);
    struct bytes list = {(const char *)ports, count * sizeof(*ports)};

    if (count == end->port_count && memcmp(ports, end->ports, list.len) == 0)
        return;
    memcpy(end->ports, ports, list.len);
    end->port_count = count;
    tunnel_send_note(end->tunnel, TUNNEL_PORTS, list);
}

static void ask_time(struct guest_end *end)
{
    end->clock_asked_ms = clock_now_ms();
    tunnel_send_note(end->tunnel, TUNNEL_CLOCK, BYTES(""));
}

/* Nothing runs before the clock has been set once. */
static void take_time(struct guest_end *end, struct bytes body)
{
    int64_t now_ms = clock_now_ms();
    bool is_prompt = now_ms - end->clock_asked_ms <= CLOCK_PATIENCE_MS;
    int64_t wall_us;

    memcpy(&wall_us, body.data, sizeof(wall_us));
    if (end->handlers->on_time && (is_prompt || !end->is_ready))
        end->handlers->on_time(wall_us, end->context);
    end->clock_asked_ms = 0;
    end->next_clock_ms = now_ms + (is_prompt ? CLOCK_PERIOD_MS : CLOCK_RETRY_MS);
    if (!end->is_ready)
        tunnel_send_note(end->tunnel, TUNNEL_READY, BYTES(""));
    end->is_ready = true;
}

static bool start(struct guest_end *end, struct bytes setup, struct error *err)
{
    int init =
        end->handlers->start(bytes_slice(setup, 0, TUNNEL_SEED_BYTES),
                             bytes_slice(setup, TUNNEL_SEED_BYTES, setup.len), end->context, err);

    if (init < 0)
        return false;
    tunnel_use_packets(end->tunnel, init);
    ask_time(end);
    return fd_set_nonblocking(init, err);
}

static bool on_note(const struct tunnel_frame *note, void *context, struct error *err)
{
    if (note->type == TUNNEL_SETUP && note->body.len >= TUNNEL_SEED_BYTES)
        return start(context, note->body, err);
    if (note->type == TUNNEL_CLOCK && note->body.len == sizeof(int64_t))
        take_time(context, note->body);
    return true;
}

static void resize(const struct guest_end *end, struct bytes request)
{
    struct winsize window = {.ws_row = (uint16_t)packets_integer(request, "rows"),
                             .ws_col = (uint16_t)packets_integer(request, "columns")};

    ioctl(tunnel_terminal(end->tunnel, packets_integer(request, "id")), TIOCSWINSZ, &window);
}

static bool intercept(struct bytes request, void *context)
{
    struct guest_end *end = context;
    struct bytes op = json_raw_member(request, "op");
    struct bytes settings = json_raw_member(request, "guest");

    if (json_raw_says(op, "spawn"))
        end->spawned_ms = end->next_tick_ms = clock_now_ms();
    if (json_raw_says(op, "resize")) {
        resize(end, request);
        return true;
    }
    if (!json_raw_says(op, "call") || !json_raw_is_object(settings))
        return false;
    if (end->handlers->on_change)
        end->handlers->on_change(settings, end->context);
    return true;
}

static void amend(struct buffer *event, void *context)
{
    const struct guest_end *end = context;
    AUTO_BUFFER struct buffer original = {0};

    if (!end->handlers->explain_exit ||
        !json_raw_says(json_raw_member(buffer_bytes(event), "event"), "exited"))
        return;
    original = *event;
    *event = (struct buffer){0};
    buffer_append(event, bytes_slice(buffer_bytes(&original), 0, original.len - strlen("}")));
    end->handlers->explain_exit(event, end->context);
    buffer_add(event, "}");
}

struct guest_end *guest_end_new(int link, int proxy, struct listeners listeners,
                                const struct guest_handlers *handlers, void *context)
{
    static const struct tunnel_handlers own = {on_note, intercept, amend, report_ports};
    struct guest_end *end = alloc_zeroed(sizeof(*end));

    end->handlers = handlers;
    end->context = context;
    end->proxy = proxy;
    end->listeners = listeners;
    end->tunnel = tunnel_new(link, true, &own, end);
    tunnel_send_note(end->tunnel, TUNNEL_HELLO, BYTES(""));
    return end;
}

void guest_end_free(struct guest_end *end)
{
    if (!end)
        return;
    tunnel_free(end->tunnel);
    fd_close(&end->proxy);
    free(end);
}

static void tick(struct guest_end *end, int64_t now_ms)
{
    int64_t period_ms = (now_ms - end->spawned_ms) / TICKS_PER_AGE;

    end->next_tick_ms = now_ms + MIN(MAX(period_ms, SHORTEST_TICK_MS), LONGEST_TICK_MS);
    if (!end->is_ready)
        return;
    report_ports(end);
    if (end->clock_asked_ms == 0 && now_ms >= end->next_clock_ms)
        ask_time(end);
    if (end->handlers->on_tick)
        end->handlers->on_tick(end->context);
}

bool guest_end_turn(struct guest_end *end, int timeout_ms, struct error *err)
{
    struct pollfd proxy = {end->proxy, POLLIN, 0};
    int64_t now_ms = clock_now_ms();

    if (now_ms >= end->next_tick_ms)
        tick(end, now_ms);
    if (!tunnel_turn(end->tunnel, &proxy, 1, (int)MIN(end->next_tick_ms - now_ms, timeout_ms), err))
        return false;
    if (proxy.revents)
        tunnel_forward(end->tunnel, end->proxy, EGRESS_PROXY_PORT);
    return true;
}
