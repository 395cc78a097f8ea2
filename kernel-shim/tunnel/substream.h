#pragma once

#include <poll.h>
#include <sys/queue.h>

#include "kernel-shim/tunnel/frame.h"

/* One descriptor at this end of a tunnel, joined to one at the other. Each direction has a window
 * of its own, so a reader that stops holds up nothing else. */

enum {
    SUBSTREAM_WINDOW_BYTES = 128 * 1024
};

enum substream_kind {
    SUBSTREAM_INPUT = 1, /* a pipe into the guest */
    SUBSTREAM_OUTPUT,    /* and one out of it */
    SUBSTREAM_SOCKET,    /* a unix stream */
    SUBSTREAM_TERMINAL,  /* a master in the guest, and a unix stream on the host */
    SUBSTREAM_TCP,

    /* A packet socket, both of whose ends are meant for the guest. It is made anew there, and
     * carries nothing here: the substream only keeps the second end until that is named. */
    SUBSTREAM_PAIR,
};

struct substream {
    TAILQ_ENTRY(substream) entry;
    uint32_t id;
    enum substream_kind kind;
    bool is_in_guest;
    int fd;
    int far_end; /* of `fd`, until a packet names the substream; or -1 */
    short ready; /* what poll last said of `fd` */

    bool reads;
    uint64_t sent;
    uint64_t credited;
    uint64_t mark;

    bool writes;
    struct buffer unwritten;
    size_t uncredited; /* written, and not yet reported */
    bool has_end;
    bool was_reset;

    int64_t process; /* in the guest: the id in init's packets of what writes to it, or 0 */
    bool is_kernels;
};

/* Takes over both descriptors. `fd` must not block. */
struct substream *substream_new(uint32_t id, enum substream_kind kind, bool is_in_guest, int fd,
                                int far_end);
void substream_free(struct substream *substream);

/* Whether it carries what a program prints. */
bool substream_is_output(const struct substream *substream);

/* What to wait for. Nothing is read unless it `may_read`. */
struct pollfd substream_interest(const struct substream *substream, bool may_read);

/* Each appends the frames that it causes to `out`. */
void substream_read(struct substream *substream, struct buffer *out);
void substream_write(struct substream *substream, struct buffer *out);

/* For a frame about it. False if the peer broke the rules. */
bool substream_take(struct substream *substream, const struct tunnel_frame *frame,
                    struct buffer *out, struct error *err);

/* After the first, the second is false until all that waits in the descriptor now has been written
 * to the one at the other end, or never can be. */
void substream_mark(struct substream *substream);
bool substream_has_passed_mark(const struct substream *substream);

bool substream_is_over(const struct substream *substream);
