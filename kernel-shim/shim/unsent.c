#include "kernel-shim/shim/unsent.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/timer.h"

#define MAX_SENT_BYTES (256 * KIB) /* past it, copies are dropped */

enum {
    MARK = 0x1e,
    PATIENCE_MS = 50,
};

/* Copies and messages travel apart, so either may be ahead. */
struct unsent {
    const struct author *author;
    struct requests *requests;
    struct timer *timer;
    struct buffer sent; /* copies of messages that have not come, each followed by a MARK */
    struct buffer held; /* the latest such copy */

    /* Of the latest stream message. */
    uint64_t count;
    struct buffer published; /* from copies, since then */
};

struct copy {
    uint64_t count;
    const char *stream;
    struct bytes parent;
    struct bytes text;
};

/* Takes the prefix off if it is there. */
static bool skip(struct bytes *text, struct bytes prefix)
{
    if (text->len < prefix.len || !bytes_equal(bytes_slice(*text, 0, prefix.len), prefix))
        return false;
    *text = bytes_slice(*text, prefix.len, text->len);
    return true;
}

/* Takes off the next `end`, and what comes before it. */
static bool take_until(struct bytes *text, char end, struct bytes *piece)
{
    const char *mark = text->len > 0 ? memchr(text->data, end, text->len) : NULL;

    if (!mark)
        return false;
    *piece = bytes_slice(*text, 0, (size_t)(mark - text->data));
    *text = bytes_slice(*text, piece->len + 1, text->len);
    return true;
}

/* A MARK or a NUL must follow `text`. One that is malformed has no text. */
static struct copy parse_copy(struct bytes text)
{
    char *end;
    struct copy copy = {.count = strtoull(text.data, &end, 10), .text = BYTES("")};

    text = bytes_slice(text, (size_t)(end - text.data), text.len);
    copy.stream = skip(&text, BYTES(" stdout:"))   ? "stdout"
                  : skip(&text, BYTES(" stderr:")) ? "stderr"
                                                   : NULL;
    if (copy.stream && take_until(&text, '\n', &copy.parent))
        copy.text = text;
    return copy;
}

/* What the kernel holds beyond all that has been relayed. */
static struct copy find_news(const struct unsent *unsent)
{
    struct copy copy = parse_copy(buffer_bytes(&unsent->held));

    if (copy.count != unsent->count || !skip(&copy.text, buffer_bytes(&unsent->published)))
        copy.text.len = 0;
    return copy;
}

static void publish(const struct unsent *unsent, struct copy copy)
{
    if (copy.text.len == 0)
        return;

    AUTO_MESSAGE struct message *orphan =
        compose_stream(unsent->author, BYTES("{}"), copy.stream, copy.text);
    AUTO_MESSAGE struct message *message =
        message_with_part(orphan, PART_PARENT, copy.parent, &(struct error){0});
    if (message)
        requests_relay(unsent->requests, message);
}

static void publish_news(void *context)
{
    struct unsent *unsent = context;
    struct copy news = find_news(unsent);

    buffer_append(&unsent->published, news.text);
    publish(unsent, news);
}

static void review(struct unsent *unsent)
{
    struct bytes rest = buffer_bytes(&unsent->sent);
    struct bytes piece;
    size_t arrived = 0;

    while (take_until(&rest, MARK, &piece) && parse_copy(piece).count <= unsent->count)
        arrived += piece.len + 1;
    if (arrived == unsent->sent.len)
        buffer_clear(&unsent->sent);
    else if (arrived > 0)
        buffer_drop(&unsent->sent, arrived);

    if (find_news(unsent).text.len == 0)
        timer_stop(unsent->timer);
    else if (!timer_is_running(unsent->timer))
        timer_start(unsent->timer, PATIENCE_MS);
}

/* A copy is written at once and a read empties the pipe, so none comes in pieces. */
bool unsent_take_copies(struct unsent *unsent, struct bytes output)
{
    bool has_any = false;

    for (struct bytes before, piece;
         take_until(&output, MARK, &before) && take_until(&output, MARK, &piece);) {
        if (skip(&piece, BYTES("held "))) {
            buffer_clear(&unsent->held);
            buffer_append(&unsent->held, piece);
            has_any = true;
        } else if (skip(&piece, BYTES("sent "))) {
            if (unsent->sent.len < MAX_SENT_BYTES)
                buffer_append(&unsent->sent, (struct bytes){piece.data, piece.len + 1});
            has_any = true;
        }
    }
    if (has_any)
        review(unsent);
    return has_any;
}

/* Returns false if the message does not begin with what has been published. */
static bool relay_rest(const struct unsent *unsent, const struct message *message)
{
    bool is_error = json_raw_says(message_field(message, PART_CONTENT, "name"), "stderr");
    AUTO_BUFFER struct buffer whole = {0};

    json_raw_decode(message_field(message, PART_CONTENT, "text"), &whole);

    struct bytes text = buffer_bytes(&whole);
    if (!skip(&text, buffer_bytes(&unsent->published)))
        return false;
    publish(unsent, (struct copy){.stream = is_error ? "stderr" : "stdout",
                                  .parent = message->parts[PART_PARENT],
                                  .text = text});
    return true;
}

/* The id is SESSION_PID_COUNT, and a quote follows it. */
static uint64_t count_of(const struct message *message)
{
    struct bytes id = json_raw_inside(message_field(message, PART_HEADER, "msg_id"));
    const char *last = id.len > 0 ? memrchr(id.data, '_', id.len) : NULL;

    return last ? strtoull(last + 1, NULL, 10) : 0;
}

void unsent_relay(struct unsent *unsent, struct message *message)
{
    bool is_text = message_is(message, "stream");

    if (!is_text || unsent->published.len == 0 || !relay_rest(unsent, message))
        requests_relay(unsent->requests, message);
    if (!is_text)
        return;

    uint64_t count = count_of(message);
    unsent->count = MAX(unsent->count, count);
    buffer_clear(&unsent->published);
    review(unsent);
}

void unsent_finish(struct unsent *unsent)
{
    struct bytes rest = buffer_bytes(&unsent->sent);

    for (struct bytes piece; take_until(&rest, MARK, &piece);) {
        struct copy copy = parse_copy(piece);

        skip(&copy.text, buffer_bytes(&unsent->published));
        buffer_clear(&unsent->published);
        unsent->count = copy.count;
        publish(unsent, copy);
    }

    struct copy held = parse_copy(buffer_bytes(&unsent->held));
    publish(unsent, held.count > unsent->count ? held : find_news(unsent));
}

struct unsent *unsent_new(struct event_base *loop, const struct author *author,
                          struct requests *requests)
{
    struct unsent *unsent = alloc_zeroed(sizeof(*unsent));

    *unsent = (struct unsent){.author = author, .requests = requests};
    unsent->timer = timer_new(loop, publish_news, unsent);
    return unsent;
}

void unsent_free(struct unsent *unsent)
{
    if (!unsent)
        return;
    timer_free(unsent->timer);
    buffer_clear(&unsent->sent);
    buffer_clear(&unsent->held);
    buffer_clear(&unsent->published);
    free(unsent);
}
