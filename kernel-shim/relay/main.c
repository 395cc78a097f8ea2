/* cellblock-relay: PID 1 of a jail that holds a guest (see protocol/ipc/guest_plan.h). It starts
 * the machine, and stands in for init towards the shim. The jail ends when either side does. */

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kernel-shim/init/requests.h"
#include "kernel-shim/relay/machine.h"
#include "kernel-shim/shim/tail.h"
#include "kernel-shim/tunnel/host_end.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

enum {
    LAST_WORDS_BYTES = 700
};

struct relay {
    struct host_end *end;
    struct pollfd log; /* what the machine prints, which explains a failed start */
    struct tail last_words;
};

static bool read_log(struct relay *relay)
{
    char text[4 * KIB];
    ssize_t len = read(relay->log.fd, text, sizeof(text));

    for (ssize_t i = 0; i < len; i++) {
        if ((unsigned char)text[i] < ' ')
            text[i] = ' ';
    }
    if (len > 0)
        tail_add(&relay->last_words, (struct bytes){text, (size_t)len});
    if (len == 0)
        fd_close(&relay->log.fd);
    return len > 0;
}

static bool serve_next(struct relay *relay, struct error *err)
{
    if (!host_end_turn(relay->end, &relay->log, -1, err))
        return false;
    if (relay->log.revents)
        read_log(relay);
    return true;
}

/* The relay's descriptors must not reach the machine, and both need all that the host allows. */
static bool prepare(struct error *err)
{
    struct rlimit files;

    signal(SIGPIPE, SIG_IGN);
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
        prctl(PR_SET_NAME, "cellblock-relay", 0, 0, 0) < 0 ||
        fcntl(INIT_SOCKET_FD, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(INIT_READY_FD, F_SETFD, FD_CLOEXEC) < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0)
        return error_errno(err, "prepare the relay");
    return fd_set_nonblocking(INIT_SOCKET_FD, err);
}

static bool start(struct relay *relay, struct bytes settings, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, "make a pipe");
    relay->log = (struct pollfd){ends[0], POLLIN, 0};

    AUTO_CLOSE int log = ends[1];
    int link = machine_start(settings, log, err);
    if (link < 0)
        return false;
    relay->end = host_end_new(link, INIT_SOCKET_FD, settings);
    while (!host_end_is_ready(relay->end)) {
        if (!serve_next(relay, err))
            return false;
    }
    return true;
}

static void report_failure(struct relay *relay, struct error *err)
{
    for (int i = 0; i < 64 && read_log(relay);)
        i++;

    struct bytes words = bytes_trim(tail_bytes(&relay->last_words));
    if (words.len > 0)
        error_set(err, ERROR_FAILED, "%.*s", (int)words.len, words.data);
    error_wrap(err, "the virtual machine did not start");
    err->errnum = 0;
    fd_write_all(INIT_READY_FD, (struct bytes){(const char *)err, sizeof(*err)},
                 &(struct error){0});
}

int main(int count, char **words)
{
    static struct relay relay = {.log.fd = -1, .last_words.limit = LAST_WORDS_BYTES};
    struct error err = {0};

    if (getpid() != 1 || count != 2) {
        fputs("cellblock-relay runs only as the first process of a jail\n", stderr);
        return EXIT_FAILURE;
    }
    if (!prepare(&err) || !start(&relay, bytes_of(words[1]), &err)) {
        report_failure(&relay, &err);
        return EXIT_FAILURE;
    }
    if (write(INIT_READY_FD, "", 1) != 1 || close(INIT_READY_FD) < 0)
        return EXIT_FAILURE;
    while (serve_next(&relay, &err)) {
    }
    return EXIT_SUCCESS;
}
