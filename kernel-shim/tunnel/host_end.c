#include "kernel-shim/tunnel/host_end.h"

#include <stdlib.h>
#include <sys/random.h>

#include "kernel-shim/shim/ports/listeners.h"
#include "kernel-shim/tunnel/tunnel.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"

struct mirror {
    uint16_t port;
    int listener; /* -1 if the port is taken here, as the proxy's is */
};

struct host_end {
    struct tunnel *tunnel;
    struct bytes settings;
    bool has_greeted;
    bool is_ready;
    struct mirror mirrors[LISTENERS_MAX];
    size_t mirror_count;
};

static bool greet(struct host_end *end, struct error *err)
{
    AUTO_BUFFER struct buffer setup = {0};
    char seed[TUNNEL_SEED_BYTES];

    if (getrandom(seed, sizeof(seed), 0) != sizeof(seed))
        return error_errno(err, "get entropy");
    buffer_append(&setup, (struct bytes){seed, sizeof(seed)});
    buffer_append(&setup, end->settings);
    tunnel_send_note(end->tunnel, TUNNEL_SETUP, buffer_bytes(&setup));
    end->has_greeted = true;
    return true;
}

static int take_listener(struct host_end *end, uint16_t port)
{
    for (size_t i = 0; i < end->mirror_count; i++) {
        if (end->mirrors[i].port == port && end->mirrors[i].listener >= 0)
            return fd_take(&end->mirrors[i].listener);
    }
    return port != 0 ? tunnel_listen(port) : -1;
}

static void close_mirrors(struct host_end *end)
{
    for (; end->mirror_count > 0; end->mirror_count--)
        fd_close(&end->mirrors[end->mirror_count - 1].listener);
}

static bool mirror_ports(struct host_end *end, struct bytes ports, struct error *err)
{
    struct mirror mirrors[LISTENERS_MAX];
    size_t count = ports.len / sizeof(uint16_t);

    if (count > LISTENERS_MAX)
        return error_set(err, ERROR_INVALID, "the guest lists too many ports");
    for (size_t i = 0; i < count; i++) {
        memcpy(&mirrors[i].port, ports.data + i * sizeof(uint16_t), sizeof(uint16_t));
        mirrors[i].listener = take_listener(end, mirrors[i].port);
    }
    close_mirrors(end);
    for (; end->mirror_count < count; end->mirror_count++)
        end->mirrors[end->mirror_count] = mirrors[end->mirror_count];
    return true;
}

static bool on_note(const struct tunnel_frame *note, void *context, struct error *err)
{
    struct host_end *end = context;
    int64_t now_us = clock_wall_us();

    if (note->type == TUNNEL_HELLO && !end->has_greeted)
        return greet(end, err);
    if (note->type == TUNNEL_PORTS)
        return mirror_ports(end, note->body, err);
    if (note->type == TUNNEL_READY)
        end->is_ready = true;
    else if (note->type == TUNNEL_CLOCK)
        tunnel_send_note(end->tunnel, TUNNEL_CLOCK,
                         (struct bytes){(char *)&now_us, sizeof(now_us)});
    else
        return error_set(err, ERROR_INVALID, "the guest spoke out of turn");
    return true;
}

struct host_end *host_end_new(int link, int shim, struct bytes settings)
{
    static const struct tunnel_handlers handlers = {.on_note = on_note};
    struct host_end *end = alloc_zeroed(sizeof(*end));

    end->tunnel = tunnel_new(link, false, &handlers, end);
    end->settings = settings;
    tunnel_use_packets(end->tunnel, shim);
    return end;
}

void host_end_free(struct host_end *end)
{
    if (!end)
        return;
    close_mirrors(end);
    tunnel_free(end->tunnel);
    free(end);
}

bool host_end_turn(struct host_end *end, struct pollfd *other, int timeout_ms, struct error *err)
{
    struct pollfd watched[LISTENERS_MAX + 1];
    size_t count = end->mirror_count;

    for (size_t i = 0; i < count; i++)
        watched[i] = (struct pollfd){end->mirrors[i].listener, POLLIN, 0};
    watched[count] = *other;

    bool goes_on = tunnel_turn(end->tunnel, watched, count + 1, timeout_ms, err);
    other->revents = watched[count].revents;

    /* If the list has changed meanwhile, the next turn sees what this one misses. */
    for (size_t i = 0; i < count && i < end->mirror_count; i++) {
        if (watched[i].revents)
            tunnel_forward(end->tunnel, end->mirrors[i].listener, end->mirrors[i].port);
    }
    return goes_on;
}

bool host_end_is_ready(const struct host_end *end)
{
    return end->is_ready;
}
