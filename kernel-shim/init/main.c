/* cellblock-init: PID 1 of a jail. It starts the processes that the shim asks for, reports how
 * they end, and reaps orphans. It has no signal handlers, so Linux drops every signal that is sent
 * to it from inside. */

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "kernel-shim/init/children.h"
#include "kernel-shim/init/linger.h"
#include "kernel-shim/init/packets.h"
#include "kernel-shim/init/relay.h"
#include "kernel-shim/init/requests.h"
#include "kernel-shim/init/sudo.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/members.h"

/* What an event says beside its name and id. A NULL key leaves its value out. */
struct details {
    const char *number_key;
    int number;
    const char *text_key;
    const char *text;
    const struct rights *rights;
};

static bool send_event(const char *name, int64_t id, struct details details)
{
    AUTO_BUFFER struct buffer event = {0};
    struct error err;

    MEMBERS_OPEN(&event, MEMBER_TEXT("event", name), MEMBER_INT("id", id));
    if (details.number_key)
        MEMBERS_ADD(&event, MEMBER_INT(details.number_key, details.number));
    if (details.text_key)
        MEMBERS_ADD(&event, MEMBER_TEXT(details.text_key, details.text));
    buffer_add(&event, "}");
    return packet_send_text(INIT_SOCKET_FD, buffer_bytes(&event), details.rights, &err);
}

static bool send_failure(int64_t id, const char *message)
{
    return send_event("failed", id, (struct details){.text_key = "error", .text = message});
}

static bool send_ending(const struct child_ending *ending)
{
    if (ending->failed)
        return send_failure(ending->id, ending->failure.message);
    return send_event("exited", ending->id,
                      (struct details){.number_key = ending->signalled ? "signal" : "code",
                                       .number = ending->status});
}

static bool serve_spawn(struct children *children, int64_t id, struct bytes request,
                        struct rights *stdio)
{
    struct error err;
    struct child *child = children_spawn(children, id, request, stdio, &err);

    if (!child)
        return send_failure(id, err.message);

    AUTO_CLOSE int master = fd_take(&child->master);
    struct rights terminal = {{master}, master >= 0};
    struct details details = {.number_key = "pid", .number = child->pid, .rights = &terminal};
    return !child->is_command || send_event("started", id, details);
}

static bool serve_seed_socket(struct children *children, struct child *child)
{
    struct error err;
    bool is_cold;

    if (!children_hear_seed(children, child, &is_cold, &err))
        return send_failure(child->id, err.message);
    return send_event("started", child->id,
                      (struct details){.number_key = "pid",
                                       .number = child->pid,
                                       .text_key = is_cold ? "cold" : NULL,
                                       .text = err.message});
}

static void call_seed(struct bytes request, const struct rights *rights)
{
    AUTO_CLOSE int seed = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_FREE char *name = packets_string(request, "seed");
    AUTO_FREE char *fifo = packets_string(request, "fifo");
    size_t len = name ? strnlen(name, sizeof(address.sun_path) - 1) : 0;
    struct error err;

    if (fifo && rights->count == 1)
        relay_start(fifo, rights->fds[0], packets_is_true(request, "inward"));
    if (len == 0)
        return;
    memcpy(address.sun_path + 1, name, len);
    if (connect(seed, &address, (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + len)) == 0)
        packet_send_text(seed, json_raw_member(request, "order"), rights, &err);
}

/* False once the shim has gone. A request that makes no sense is dropped. */
static bool serve_request(struct children *children)
{
    CLEANUP(rights_close) struct rights rights = {0};
    AUTO_BUFFER struct buffer packet = {0};
    struct error err;

    if (!packet_receive_text(INIT_SOCKET_FD, &packet, &rights, &err))
        return err.errnum == 0 || err.errnum == EMSGSIZE;

    struct bytes request = buffer_bytes(&packet);
    struct bytes op = json_raw_member(request, "op");
    int64_t id = packets_integer(request, "id");
    int64_t number = packets_integer(request, "signal");

    if (id <= 0)
        return true;
    if (json_raw_says(op, "spawn"))
        return serve_spawn(children, id, request, &rights);
    if (json_raw_says(op, "call"))
        call_seed(request, &rights);
    if (json_raw_says(op, "signal") && number > 0 && number < NSIG &&
        children_signal(children, id, (int)number))
        return send_ending(
            &(struct child_ending){.id = id, .signalled = true, .status = (int)number});
    return !packets_is_true(request, "confirm") || send_event("signalled", id, (struct details){0});
}

static bool serve_endings(struct children *children, int signals)
{
    struct signalfd_siginfo ignored;
    struct child_ending ending;

    if (read(signals, &ignored, sizeof(ignored)) < 0)
        return errno == EAGAIN;
    while (children_reap(children, &ending)) {
        if (!send_ending(&ending))
            return false;
    }
    return true;
}

static int watch_children(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    if (sigprocmask(SIG_BLOCK, &set, NULL) < 0)
        return -1;
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Kernels share init's uid: being undumpable keeps them out of its memory and descriptors. */
static bool become_ready(void)
{
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 &&
           prctl(PR_SET_NAME, "cellblock-init", 0, 0, 0) == 0 &&
           fcntl(INIT_SOCKET_FD, F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(INIT_SOCKET_FD, F_SETFL, 0) == 0 && write(INIT_READY_FD, "", 1) == 1 &&
           close(INIT_READY_FD) == 0;
}

/* False once the shim has gone. */
static bool serve_next(struct children *children, int signals)
{
    struct pollfd watched[2 + INIT_MAX_PROCESSES] = {{INIT_SOCKET_FD, POLLIN, 0},
                                                     {signals, POLLIN, 0}};
    struct child *awaited[ARRAY_LEN(watched)];
    nfds_t count = 2;

    for (struct child *each = children->slots; each < children->slots + INIT_MAX_PROCESSES;
         each++) {
        if (each->pid == CHILD_AWAITED) {
            awaited[count] = each;
            watched[count++] = (struct pollfd){each->seed_socket, POLLIN, 0};
        }
    }
    if (TEMP_FAILURE_RETRY(poll(watched, count, -1)) < 0)
        return false;

    /* Seed sockets first, so that a process is known by the time that it is reaped. */
    for (nfds_t i = 2; i < count; i++) {
        if (watched[i].revents && !serve_seed_socket(children, awaited[i]))
            return false;
    }
    return (!watched[1].revents || serve_endings(children, signals)) &&
           (!watched[0].revents || serve_request(children));
}

int main(int count, char **words)
{
    static struct children children;

    if (count > 0 && strcmp(basename(words[0]), "sudo") == 0)
        return sudo_main(count, words);
    if (getpid() != 1) {
        fputs("cellblock-init runs only as the first process of a jail\n", stderr);
        return EXIT_FAILURE;
    }

    int signals = watch_children();
    if (signals < 0 || !children_prepare(&children) || !become_ready())
        return EXIT_FAILURE;

    while (serve_next(&children, signals)) {
    }
    linger_for_forks();
    return EXIT_SUCCESS;
}
