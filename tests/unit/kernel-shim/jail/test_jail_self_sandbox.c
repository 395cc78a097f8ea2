#include "tests/unit/kernel-shim/jail/jail_rig.h"

#include <czmq.h>
#include <event2/event.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "kernel-shim/confine/self_sandbox.h"
#include "protocol/base/fd.h"
#include "protocol/base/rights.h"

enum {
    MEMORY_CAP_BYTES = 128 * MIB
};

/* cmocka cannot report from inside a self-sandbox. */
#define REQUIRE(condition)                                            \
    do {                                                              \
        if (!(condition)) {                                           \
            fprintf(stderr, "%s: %s\n", #condition, strerror(errno)); \
            _exit(EXIT_FAILURE);                                      \
        }                                                             \
    } while (0)

static pid_t start_confined(enum self_sandbox_network network, void (*body)(int), int argument)
{
    struct error err;

    fflush(NULL);

    pid_t pid = fork();
    if (pid != 0)
        return pid;
    signal(SIGSEGV, SIG_DFL);
    if (!self_sandbox_enter(
            &(struct self_sandbox){rig_host_id(), MEMORY_CAP_BYTES, .network = network}, &err)) {
        fprintf(stderr, "%s\n", err.message);
        _exit(EXIT_FAILURE);
    }
    body(argument);
    exit(EXIT_SUCCESS);
}

static void assert_succeeds(pid_t pid)
{
    int status;

    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

static void talk_zeromq(int unused)
{
    (void)unused;
    zsys_handler_set(NULL);
    zsys_init();

    zsock_t *server = zsock_new(ZMQ_PULL);
    zsock_t *client = zsock_new(ZMQ_PUSH);
    int port = zsock_bind(server, "tcp://127.0.0.1:*");

    REQUIRE(port > 0);
    REQUIRE(zmq_socket_monitor(zsock_resolve(client), "inproc://events", ZMQ_EVENT_CONNECTED) == 0);

    zsock_t *monitor = zsock_new_pair(">inproc://events");
    REQUIRE(zsock_connect(client, "tcp://127.0.0.1:%d", port) == 0);
    REQUIRE(zstr_send(client, "hello") == 0);

    zmsg_t *event = zmsg_recv(monitor);
    char *text = zstr_recv(server);
    REQUIRE(event && text && strcmp(text, "hello") == 0);
    zsock_destroy(&client);
    zsock_destroy(&monitor);
    zsock_destroy(&server);
}

static void zeromq_works_on_either_network(void **state)
{
    (void)state;
    assert_succeeds(start_confined(SELF_SANDBOX_NEW_NETWORK, talk_zeromq, 0));
    assert_succeeds(start_confined(SELF_SANDBOX_HOST_NETWORK, talk_zeromq, 0));
}

static void hand_out_a_pipe(int listener)
{
    struct event_base *loop = event_base_new();
    int peer = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct error err;
    char noise[8];
    int ends[2];

    REQUIRE(loop && event_base_loopexit(loop, &(struct timeval){0, 1}) == 0);
    REQUIRE(event_base_dispatch(loop) == 0);
    REQUIRE(getrandom(noise, sizeof(noise), 0) == sizeof(noise));
    REQUIRE(pipe2(ends, O_CLOEXEC) == 0 && fd_set_nonblocking(ends[1], &err));
    REQUIRE(write(ends[1], "!", 1) == 1);
    REQUIRE(rights_send(peer, &(struct iovec){noise, 1}, 1, &(struct rights){{ends[0]}, 1}) == 1);
}

static void it_serves_an_inherited_socket(void **state)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO_CLOSE int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CLEANUP(rights_close) struct rights received = {0};
    char byte;

    snprintf(address.sun_path, sizeof(address.sun_path), "%s", rig_path(*state, "socket"));
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(connect(client, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_succeeds(start_confined(SELF_SANDBOX_NEW_NETWORK, hand_out_a_pipe, listener));
    assert_int_equal(rights_receive(client, &byte, 1, &received), 1);
    assert_int_equal(read(received.fds[0], &byte, 1), 1);
    assert_int_equal(byte, '!');
}

static void look_for_ways_out(int test_pid)
{
    struct stat info;
    int ends[2];

    REQUIRE(getuid() == JAIL_UID && getgid() == JAIL_GID);
    REQUIRE(open("/", O_RDONLY) < 0);
    REQUIRE(fstatat(AT_FDCWD, "/", &info, 0) == 0 && fstatat(AT_FDCWD, "/tmp", &info, 0) < 0);
    REQUIRE(kill(test_pid, 0) < 0 && errno == EPERM);
    REQUIRE(syscall(SYS_tgkill, test_pid, test_pid, 0) < 0 && errno == EPERM);
    REQUIRE(pipe(ends) == 0 && fcntl(ends[0], F_SETOWN, test_pid) < 0 && errno == EPERM);
    REQUIRE(socket(AF_UNIX, SOCK_STREAM, 0) < 0 && socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) < 0);
    REQUIRE(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP) < 0 && errno == EPERM);
    REQUIRE(unshare(CLONE_NEWUSER) < 0 && errno == EPERM);
    REQUIRE(fork() < 0 && errno == EPERM);
#if !BUILT_WITH_ASAN
    REQUIRE(mmap(NULL, MEMORY_CAP_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
            MAP_FAILED);
#endif
}

static void it_has_no_files_signals_or_spare_memory(void **state)
{
    (void)state;
    assert_succeeds(start_confined(SELF_SANDBOX_NEW_NETWORK, look_for_ways_out, getpid()));
}

static bool can_connect(int port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);

    return connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0;
}

static void reach(int port)
{
    REQUIRE(can_connect(port));
}

static void fail_to_reach(int port)
{
    REQUIRE(!can_connect(port) && errno == ECONNREFUSED);
}

static void a_new_network_has_its_own_loopback(void **state)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    socklen_t len = sizeof(address);

    (void)state;
    assert_int_equal(bind(listener, (struct sockaddr *)&address, len), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &len), 0);
    assert_succeeds(start_confined(SELF_SANDBOX_HOST_NETWORK, reach, ntohs(address.sin_port)));
    assert_succeeds(
        start_confined(SELF_SANDBOX_NEW_NETWORK, fail_to_reach, ntohs(address.sin_port)));
}

static void a_host_id_must_suit_the_user(void **state)
{
    struct self_sandbox wrong = {.host_id = geteuid() == 0 ? 0 : RIG_HOST_ID};
    struct error err;

    (void)state;
    assert_false(self_sandbox_enter(&wrong, &err));
    assert_contains(err.message, "host id");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(zeromq_works_on_either_network),
        RIG_TEST(it_serves_an_inherited_socket),
        RIG_TEST(it_has_no_files_signals_or_spare_memory),
        RIG_TEST(a_new_network_has_its_own_loopback),
        RIG_TEST(a_host_id_must_suit_the_user),
    };

    return rig_main(tests, ARRAY_LEN(tests));
}
