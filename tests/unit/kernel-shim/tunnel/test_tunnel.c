/* Both ends of a tunnel in one process. The test stands in for the shim and for init. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernel-shim/tunnel/guest_end.h"
#include "kernel-shim/tunnel/host_end.h"
#include "kernel-shim/tunnel/substreams.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/packet.h"

enum {
    TURNS = 20,
    FLOOD_BYTES = 4 * MIB,
};

struct rig {
    struct host_end *host;
    struct guest_end *guest;
    int shim;
    int init;
};

static void make_pair(int type, int ends[2])
{
    assert_int_equal(socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
}

static int start(struct bytes seed, struct bytes settings, void *context, struct error *err)
{
    int ends[2];

    assert_true(bytes_is(settings, "{\"some\":1}"));
    make_pair(SOCK_SEQPACKET, ends);
    ((struct rig *)context)->init = ends[1];
    return ends[0];
}

static void settle(struct rig *rig)
{
    struct error err;

    for (int i = 0; i < TURNS; i++) {
        assert_true(host_end_turn(rig->host, &(struct pollfd){.fd = -1}, 0, &err));
        assert_true(guest_end_turn(rig->guest, 0, &err));
    }
}

static int set_up(void **state)
{
    static const struct guest_handlers handlers = {.start = start};
    struct rig *rig = *state = alloc_zeroed(sizeof(*rig));
    int link[2];
    int packets[2];

    make_pair(SOCK_STREAM, link);
    make_pair(SOCK_SEQPACKET, packets);
    rig->shim = packets[1];
    rig->host = host_end_new(link[0], packets[0], BYTES("{\"some\":1}"));
    rig->guest = guest_end_new(link[1], -1, (struct listeners){{-1, -1}}, &handlers, rig);
    settle(rig);
    assert_true(host_end_is_ready(rig->host));
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;

    host_end_free(rig->host);
    guest_end_free(rig->guest);
    close(rig->shim);
    close(rig->init);
    free(rig);
    return 0;
}

/* Takes over `fd`, which may be -1. */
static void say(struct rig *rig, int socket, const char *text, int fd)
{
    CLEANUP(rights_close) struct rights rights = {{fd}, fd >= 0};

    assert_true(packet_send_text(socket, bytes_of(text), &rights, &(struct error){0}));
    rights_close(&rights);
    settle(rig);
}

/* Returns the descriptor that came with it, which does not block; or -1. */
static int hear(int socket, const char *text)
{
    AUTO_BUFFER struct buffer heard = {0};
    struct rights rights = {{-1}, 0};
    struct error err;

    assert_true(packet_receive_text(socket, &heard, &rights, &err));
    assert_string_equal(heard.data, text);
    return rights.count > 0 && fd_set_nonblocking(rights.fds[0], &err) ? rights.fds[0] : -1;
}

static int pass(struct rig *rig, const char *text, int fd)
{
    say(rig, rig->shim, text, fd);
    return hear(rig->init, text);
}

static bool has_input(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 1;
}

static void expect(struct rig *rig, int fd, const char *text)
{
    char got[64] = "";

    /* A terminal passes its bytes on from a thread of Linux's. */
    do
        settle(rig);
    while (!has_input(fd));
    assert_int_equal(read(fd, got, sizeof(got) - 1), strlen(text));
    assert_string_equal(got, text);
}

static void put(int fd, const char *text)
{
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

/* Returns how much was taken before every buffer on the way was full. */
static size_t fill(struct rig *rig, int fd)
{
    static const char chunk[64 * KIB];
    size_t total = 0;

    for (ssize_t len; (len = write(fd, chunk, sizeof(chunk))) > 0; settle(rig)) {
        total += (size_t)len;
        assert_true(total < FLOOD_BYTES);
    }
    return total;
}

static size_t drain(int fd)
{
    char chunk[64 * KIB];
    size_t total = 0;

    for (ssize_t len; (len = read(fd, chunk, sizeof(chunk))) > 0;)
        total += (size_t)len;
    return total;
}

static void a_socket_carries_both_ways_and_closes_by_halves(void **state)
{
    int ends[2];

    make_pair(SOCK_STREAM, ends);
    AUTO_CLOSE int outer = ends[0];
    AUTO_CLOSE int inner = pass(*state, "{\"op\":\"call\",\"id\":1}", ends[1]);

    put(outer, "ask");
    shutdown(outer, SHUT_WR);
    expect(*state, inner, "ask");
    expect(*state, inner, "");
    put(inner, "answer");
    expect(*state, outer, "answer");
    fd_close(&outer);
    settle(*state);
    assert_int_equal(write(inner, "x", 1), -1);
    assert_int_equal(errno, EPIPE);
}

static void input_ends_after_its_last_byte(void **state)
{
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    put(ends[1], "typed");
    close(ends[1]);

    AUTO_CLOSE int inner = pass(*state, "{\"op\":\"spawn\",\"id\":1}", ends[0]);
    expect(*state, inner, "typed");
    expect(*state, inner, "");
}

static void an_exit_waits_for_its_output_and_holds_up_nothing_else(void **state)
{
    const char *exited = "{\"event\":\"exited\",\"id\":1}";
    const char *other = "{\"event\":\"exited\",\"id\":2}";
    struct rig *rig = *state;
    int ends[2];

    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    AUTO_CLOSE int outer = ends[0];
    AUTO_CLOSE int inner = pass(rig, "{\"op\":\"spawn\",\"id\":1,\"command\":true}", ends[1]);
    size_t left = fill(rig, inner);

    say(rig, rig->init, exited, -1);
    say(rig, rig->init, other, -1);
    hear(rig->shim, other);
    for (; !has_input(rig->shim); settle(rig))
        left -= drain(outer);
    assert_int_equal(drain(outer), left);
    hear(rig->shim, exited);
}

static void a_kernels_messages_follow_what_it_printed(void **state)
{
    struct rig *rig = *state;
    int ends[2];
    int sockets[2];

    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    make_pair(SOCK_STREAM, sockets);
    AUTO_CLOSE int console = ends[0];
    AUTO_CLOSE int outer = sockets[0];
    AUTO_CLOSE int printer = pass(rig, "{\"op\":\"spawn\",\"id\":1}", ends[1]);
    AUTO_CLOSE int inner = pass(rig, "{\"op\":\"call\",\"id\":2}", sockets[1]);
    size_t left = fill(rig, printer);

    put(inner, "idle");
    for (settle(rig); !has_input(outer); settle(rig))
        left -= drain(console);
    assert_int_equal(drain(console), left);
    expect(rig, outer, "idle");
}

static void a_terminal_is_resized_and_hung_up(void **state)
{
    const char *started = "{\"event\":\"started\",\"id\":7}";
    struct rig *rig = *state;
    AUTO_CLOSE int slave = -1;
    struct termios raw = {0};
    struct winsize size;
    int master;

    cfmakeraw(&raw);
    assert_int_equal(openpty(&master, &slave, NULL, &raw, NULL), 0);
    say(rig, rig->init, started, master);

    AUTO_CLOSE int outer = hear(rig->shim, started);
    say(rig, rig->shim, "{\"op\":\"resize\",\"id\":7,\"rows\":5,\"columns\":9}", -1);
    assert_false(has_input(rig->init));
    assert_int_equal(ioctl(slave, TIOCGWINSZ, &size), 0);
    assert_true(size.ws_row == 5 && size.ws_col == 9);
    put(outer, "k");
    expect(rig, slave, "k");
    put(slave, "s");
    expect(rig, outer, "s");
    fd_close(&outer);
    expect(rig, slave, "");
}

static void both_ends_of_a_seed_socket_meet_in_the_guest(void **state)
{
    int ends[2];

    make_pair(SOCK_SEQPACKET, ends);
    AUTO_CLOSE int first = pass(*state, "{\"op\":\"call\",\"id\":1}", ends[0]);
    AUTO_CLOSE int second = pass(*state, "{\"op\":\"spawn\",\"id\":2}", ends[1]);

    say(*state, first, "{}", open("/dev/null", O_RDONLY));
    assert_int_equal(close(hear(second, "{}")), 0);

    make_pair(SOCK_SEQPACKET, ends);
    AUTO_CLOSE int forsaken = pass(*state, "{\"op\":\"call\",\"id\":3}", ends[0]);
    assert_false(has_input(forsaken));
    close(ends[1]);
    expect(*state, forsaken, "");
}

static bool host_takes(const struct tunnel_frame *frames, size_t count)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct error err;
    bool goes_on = true;
    int link[2];
    int packets[2];

    make_pair(SOCK_STREAM, link);
    make_pair(SOCK_SEQPACKET, packets);
    AUTO_CLOSE int guest = link[1];
    AUTO_CLOSE int shim = packets[1];
    struct host_end *host = host_end_new(link[0], packets[0], BYTES("{}"));

    for (size_t i = 0; i < count; i++)
        tunnel_frame_write(&bytes, frames[i]);
    for (int turn = 0; goes_on && turn < TURNS; turn++) {
        ssize_t len = write(guest, bytes.data, bytes.len);

        buffer_drop(&bytes, len > 0 ? (size_t)len : 0);
        goes_on = host_end_turn(host, &(struct pollfd){.fd = -1}, 0, &err);
    }
    host_end_free(host);
    return goes_on;
}

static void a_guest_that_breaks_the_rules_is_cut_off(void **state)
{
    static const char much[SUBSTREAM_WINDOW_BYTES + 1];
    const struct tunnel_frame terminal = {TUNNEL_OPEN, 2, SUBSTREAM_TERMINAL, {0}};
    const struct tunnel_frame bad[] = {
        {99, 0, 0, {0}},
        terminal,
        {TUNNEL_OPEN, 3, SUBSTREAM_TERMINAL, {0}},
        {TUNNEL_OPEN, 4, SUBSTREAM_SOCKET, {0}},
        {TUNNEL_OPEN, 4, SUBSTREAM_TCP, {0}},
        {TUNNEL_DATA, 2, 0, {much, sizeof(much)}},
        {TUNNEL_PACKET, 0, RIGHTS_MAX + 1, {much, 100}},
        {TUNNEL_PACKET, 0, 2, {much, 8}},
        {TUNNEL_PORTS, 0, 0, {much, 2 * LISTENERS_MAX + 2}},
        {TUNNEL_SETUP, 0, 0, {0}},
    };

    assert_true(host_takes(&terminal, 1));
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_false(host_takes((struct tunnel_frame[]){terminal, bad[i]}, 2));
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(a_socket_carries_both_ways_and_closes_by_halves),
        WITH_RIG(input_ends_after_its_last_byte),
        WITH_RIG(an_exit_waits_for_its_output_and_holds_up_nothing_else),
        WITH_RIG(a_kernels_messages_follow_what_it_printed),
        WITH_RIG(a_terminal_is_resized_and_hung_up),
        WITH_RIG(both_ends_of_a_seed_socket_meet_in_the_guest),
        cmocka_unit_test(a_guest_that_breaks_the_rules_is_cut_off),
    };

    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
