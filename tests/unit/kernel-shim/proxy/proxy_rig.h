#pragma once

/* Plays the gateway, the name server and the origin for a real cellblock-proxy. All of it happens
 * on loopback sockets that the rig made, in one thread, so each test spells out every exchange. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/packet.h"
#include "protocol/base/path.h"
#include "protocol/egress/control.h"

enum {
    PATIENCE_MS = 30 * 1000,
    UNPRIVILEGED_ID = 65534,
};

struct rig {
    struct egress_settings settings;
    pid_t pid;
    int control;
    int listener;
    int dns;
    int dns_over_tcp;
    int origin;
    uint16_t port; /* the origin's */
    int64_t serial;
    json_t *packet; /* behind the last event */
};

static bool is_readable(int fd, int wait_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, wait_ms) == 1;
}

static int bound_socket(int type, const char *text, uint16_t port)
{
    struct egress_address address;
    union egress_sockaddr name;
    int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);

    assert_true(egress_address_parse(bytes_of(text), &address));
    assert_return_code(bind(fd, &name.any, egress_address_to_sockaddr(&address, port, &name)),
                       errno);
    return fd;
}

static uint16_t port_of(int fd)
{
    union egress_sockaddr name = {0};

    assert_return_code(getsockname(fd, &name.any, &(socklen_t){sizeof(name)}), errno);
    return ntohs(name.v4.sin_port);
}

static int connect_to(int listener)
{
    union egress_sockaddr name;
    socklen_t len = sizeof(name);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    assert_return_code(getsockname(listener, &name.any, &len), errno);
    assert_return_code(connect(fd, &name.any, len), errno);
    return fd;
}

static void put(int fd, const char *text)
{
    assert_int_equal(send(fd, text, strlen(text), MSG_NOSIGNAL), strlen(text));
}

static ssize_t get(int fd, void *data, size_t capacity)
{
    assert_true(is_readable(fd, PATIENCE_MS));
    return recv(fd, data, capacity, 0);
}

static void expect(int fd, const char *text)
{
    size_t len = strlen(text);
    AUTO_FREE char *seen = alloc_zeroed(len + 1);
    ssize_t got = 1;

    for (size_t at = 0; at < len && got > 0; at += (size_t)got)
        got = get(fd, seen + at, len - at);
    assert_string_equal(seen, text);
}

static void expect_end(int fd)
{
    assert_int_equal(get(fd, &(char){0}, 1), 0);
}

static void expect_reset(int fd)
{
    assert_int_equal(get(fd, &(char){0}, 1), -1);
    assert_int_equal(errno, ECONNRESET);
}

/* One of the proxy's own answers, with `text` in the status line and again in the body. */
static void expect_answer(int fd, int status, const char *text)
{
    AUTO_BUFFER struct buffer answer = {0};
    AUTO_FREE char *start = alloc_format("HTTP/1.1 %d ", status);
    char data[1024];
    ssize_t len;

    while ((len = get(fd, data, sizeof(data))) > 0)
        buffer_append(&answer, (struct bytes){data, (size_t)len});

    const char *all = buffer_bytes(&answer).data;
    const char *found = strstr(all, text);
    const char *body = strstr(all, "\r\n\r\n");

    if (len < 0 || !bytes_starts_with(bytes_of(all), start) || !found || !body ||
        found > strchr(all, '\r') || !strstr(body, text))
        fail_msg("expected %d with \"%s\", got: %s", status, text, all);
}

static struct egress_event rig_event(struct rig *rig)
{
    struct egress_event event;
    struct error err;

    assert_true(is_readable(rig->control, PATIENCE_MS));
    json_decref(rig->packet);
    rig->packet = packet_receive(rig->control, NULL, &err);
    if (!rig->packet || !egress_event_read(rig->packet, &event, &err))
        fail_msg("%s", err.message);
    return event;
}

static struct egress_event rig_decision(struct rig *rig, enum egress_verdict verdict,
                                        const char *host)
{
    struct egress_event event = rig_event(rig);

    assert_int_equal(event.kind, EGRESS_EVENT_DECISION);
    assert_int_equal(event.verdict, verdict);
    assert_string_equal(event.host, host);
    return event;
}

/* The first call sends the start packet. `range` may be NULL. */
static void rig_send_policy(struct rig *rig, const char *rule, const char *range)
{
    AUTO_EGRESS_POLICY struct egress_policy policy = {0};
    struct error err;

    assert_true(egress_rules_add(&policy.allow, rule, &err));
    assert_true(!range || egress_ranges_add(&policy.allow_private, range, &err));

    AUTO_JSON json_t *packet = ++rig->serial == 1
                                   ? egress_start_packet(&rig->settings, &policy, rig->serial)
                                   : egress_update_packet(&policy, rig->serial);

    assert_true(packet_send(rig->control, packet, NULL, &err));
}

/* Returns how many decisions came ahead of the acknowledgement. */
static size_t rig_await_policy(struct rig *rig)
{
    for (size_t decisions = 0;;) {
        struct egress_event event = rig_event(rig);

        if (event.kind == EGRESS_EVENT_FATAL)
            fail_msg("%s", event.reason);
        if (event.kind == EGRESS_EVENT_APPLIED && event.serial == rig->serial)
            return decisions;
        decisions += event.kind == EGRESS_EVENT_DECISION;
    }
}

static size_t rig_apply(struct rig *rig, const char *rule, const char *range)
{
    rig_send_policy(rig, rule, range);
    return rig_await_policy(rig);
}

static void rig_spawn(struct rig *rig)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *program = path_resolve(self, "../../libexec/cellblock-proxy");
    posix_spawn_file_actions_t actions;
    int pair[2];

    assert_return_code(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), errno);
    rig->control = pair[0];

    AUTO_CLOSE int control = pair[1];
    AUTO_CLOSE int listener = fcntl(rig->listener, F_DUPFD_CLOEXEC, EGRESS_LISTENER_FD + 1);

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, control, EGRESS_CONTROL_FD);
    posix_spawn_file_actions_adddup2(&actions, listener, EGRESS_LISTENER_FD);
    assert_int_equal(posix_spawn(&rig->pid, program, &actions, NULL, (char *[]){program, NULL},
                                 (char *[]){NULL}),
                     0);
    posix_spawn_file_actions_destroy(&actions);
}

static void rig_expect_exit(struct rig *rig, int code)
{
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, rig->pid, 0);
    int status = 0;

    assert_true(is_readable(process, PATIENCE_MS));
    assert_int_equal(waitpid(rig->pid, &status, 0), rig->pid);
    rig->pid = 0;
    assert_int_equal(status, W_EXITCODE(code, 0));
}

/* Sends CONNECT for the origin's port on `host`. */
static int rig_connect(struct rig *rig, const char *host)
{
    AUTO_FREE char *request = alloc_format("CONNECT %s:%u HTTP/1.1\r\n\r\n", host, rig->port);
    int client = connect_to(rig->listener);

    put(client, request);
    return client;
}

static int rig_accept(struct rig *rig)
{
    assert_true(is_readable(rig->origin, PATIENCE_MS));
    return accept4(rig->origin, NULL, NULL, SOCK_CLOEXEC);
}

#define ESTABLISHED "HTTP/1.1 200 Connection established\r\n\r\n"

/* Returns the origin's end of the tunnel that `client` asked for. */
static int rig_establish(struct rig *rig, int client)
{
    expect(client, ESTABLISHED);
    return rig_accept(rig);
}

/* The answer to a query, which must be for `name`: the IPv4 addresses in `words`, or "no such name"
 * if that is NULL. The layout is in RFC 1035, section 4.1. */
static struct buffer answer_to(char *query, const char *name, const char *words)
{
    AUTO_STRINGS struct string_list addresses = {0};
    AUTO_BUFFER struct buffer asked = {0};
    struct buffer reply = {0};
    size_t at = 12;

    for (; query[at] != 0; at += 1 + (size_t)query[at])
        buffer_format(&asked, "%s%.*s", asked.len > 0 ? "." : "", query[at], query + at + 1);
    assert_int_equal(strcasecmp(asked.data, name), 0);

    if (query[at + 2] == 1)
        string_list_split(&addresses, words, ' ');
    query[2] = (char)0x81;
    query[3] = (char)(words ? 0x80 : 0x83);
    query[7] = (char)addresses.count;
    query[11] = 0;
    buffer_append(&reply, (struct bytes){query, at + 5});
    for (size_t i = 0; i < addresses.count; i++) {
        struct egress_address address;

        assert_true(egress_address_parse(bytes_of(addresses.items[i]), &address));
        buffer_append(&reply, BYTES("\xc0\x0c\0\1\0\1\0\0\0\0\0\4"));
        buffer_append(&reply, (struct bytes){(const char *)address.bytes + 12, 4});
    }
    return reply;
}

/* `flags` go in the answer's third byte, where 2 says that it was cut short. */
static void rig_answer_query(struct rig *rig, const char *name, const char *words, char flags)
{
    union egress_sockaddr peer;
    socklen_t len = sizeof(peer);
    char query[512] = "";

    assert_true(is_readable(rig->dns, PATIENCE_MS));
    assert_true(recvfrom(rig->dns, query, sizeof(query), 0, &peer.any, &len) > 0);

    AUTO_BUFFER struct buffer reply = answer_to(query, name, words);

    reply.data[2] = (char)(reply.data[2] | flags);
    assert_int_equal(sendto(rig->dns, reply.data, reply.len, 0, &peer.any, len), reply.len);
}

/* Over TCP, each message follows its length. */
static void answer_on_stream(int fd, const char *name, const char *words)
{
    char query[512] = "";
    uint16_t len = 0;

    assert_int_equal(get(fd, &len, sizeof(len)), sizeof(len));
    assert_int_equal(get(fd, query, ntohs(len)), ntohs(len));

    AUTO_BUFFER struct buffer reply = answer_to(query, name, words);

    len = htons((uint16_t)reply.len);
    assert_int_equal(send(fd, &len, sizeof(len), MSG_NOSIGNAL), sizeof(len));
    assert_int_equal(send(fd, reply.data, reply.len, MSG_NOSIGNAL), reply.len);
}

/* One look-up is two queries: IPv4 and IPv6. */
static void rig_resolve(struct rig *rig, const char *name, const char *words)
{
    rig_answer_query(rig, name, words, 0);
    rig_answer_query(rig, name, words, 0);
}

static int rig_set_up(void **state)
{
    struct rig *rig = *state = alloc_zeroed(sizeof(*rig));
    struct egress_target *nameserver = &rig->settings.nameservers.items[0];
    struct error err;

    rig->listener = bound_socket(SOCK_STREAM, "127.0.0.1", 0);
    rig->origin = bound_socket(SOCK_STREAM, "127.0.0.1", 0);
    rig->dns_over_tcp = bound_socket(SOCK_STREAM, "127.0.0.1", 0);
    rig->dns = bound_socket(SOCK_DGRAM, "127.0.0.1", port_of(rig->dns_over_tcp));
    assert_return_code(listen(rig->dns_over_tcp, 1), errno);
    rig->port = port_of(rig->origin);
    assert_return_code(listen(rig->listener, 2 * EGRESS_MAX_CONNECTIONS), errno);
    assert_return_code(listen(rig->origin, 2 * EGRESS_MAX_CONNECTIONS), errno);

    assert_true(egress_target_parse(BYTES("127.0.0.1"), port_of(rig->dns), nameserver, &err));
    rig->settings.nameservers.count = 1;
    rig->settings.host_id = geteuid() == 0 ? UNPRIVILEGED_ID : 0;
    rig->settings.idle_ms = 10 * PATIENCE_MS;
    rig_spawn(rig);
    return 0;
}

/* Every test thus also shows that the proxy did not crash, and lost track of no connection. */
static int rig_tear_down(void **state)
{
    AUTO_FREE struct rig *rig = *state;

    fd_close(&rig->control);
    fd_close(&rig->listener);
    fd_close(&rig->origin);
    fd_close(&rig->dns);
    fd_close(&rig->dns_over_tcp);
    json_decref(rig->packet);
    if (rig->pid > 0)
        rig_expect_exit(rig, 0);
    return 0;
}
