/* The input is what a hostile guest sends its relay, which must keep no descriptor afterwards.
 * The relay may listen on ports and dial the proxy's, so it is given no internet sockets here. */

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/filter.h"
#include "kernel-shim/tunnel/host_end.h"
#include "protocol/base/packet.h"

int LLVMFuzzerInitialize(int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    STEP_BYTES = 61,
    COUNTED_FDS = 256,
};

int LLVMFuzzerInitialize(int *count, char ***words)
{
    static const struct filter_rule no_sockets = {.calls = "socket", .answer = EPERM};
    bool is_confined = filter_load(&no_sockets, 1, FILTER_ALLOW, &(struct error){0});

    assert(is_confined);
    signal(SIGPIPE, SIG_IGN);
    return 0;
}

static int count_closed(void)
{
    struct pollfd all[COUNTED_FDS];
    int count = 0;

    for (int fd = 0; fd < COUNTED_FDS; fd++)
        all[fd] = (struct pollfd){.fd = fd};
    poll(all, COUNTED_FDS, 0);
    for (int fd = 0; fd < COUNTED_FDS; fd++)
        count += all[fd].revents == POLLNVAL;
    return count;
}

/* So that there are substreams of each kind, with the ids 3 to 9. */
static void spawn(int shim, struct rights *kept)
{
    CLEANUP(rights_close) struct rights given = {.count = 4};
    int ends[4][2];
    bool are_made = pipe(ends[0]) == 0 && pipe(ends[1]) == 0 &&
                    socketpair(AF_UNIX, SOCK_STREAM, 0, ends[2]) == 0 &&
                    socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends[3]) == 0;

    assert(are_made);
    for (size_t i = 0; i < given.count; i++) {
        given.fds[i] = ends[i][i > 0];
        kept->fds[kept->count++] = ends[i][i == 0];
    }
    packet_send_text(shim, BYTES("{}"), &given, &(struct error){0});
}

static void serve(struct bytes input)
{
    CLEANUP(rights_close) struct rights kept = {.count = 2};
    int link[2];
    int packets[2];
    bool goes_on = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, link) == 0 &&
                   socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, packets) == 0;

    assert(goes_on);
    kept.fds[0] = link[1];
    kept.fds[1] = packets[1];
    spawn(packets[1], &kept);

    struct host_end *host = host_end_new(link[0], packets[0], BYTES("{}"));
    for (size_t at = 0; goes_on && at < input.len; at += STEP_BYTES) {
        goes_on = write(link[1], input.data + at, MIN(STEP_BYTES, input.len - at)) > 0 &&
                  host_end_turn(host, &(struct pollfd){.fd = -1}, 0, &(struct error){0});
    }
    host_end_free(host);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int before = count_closed();

    serve((struct bytes){(const char *)data, size});
    assert(count_closed() == before);
    return 0;
}
