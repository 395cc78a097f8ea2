/* The input is what a client sends to a secret's host, "~~", and what that host answers. The value
 * must never reach the client, nor leave without TLS. */

#include "tests/unit/kernel-shim/proxy/exchange_rig.h"

#define SWITCHED "\r\nUpgrade: websocket\r\n\r\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool holds(struct bytes text, const char *word)
{
    return memmem(text.data, text.len, word, strlen(word)) != NULL;
}

/* Joins the payloads of each message, as a client would. A frame's head could spell anything. */
static void check_frames(struct bytes text)
{
    AUTO_BUFFER struct buffer message = {0};

    while (text.len >= 2) {
        const uint8_t *head = (const uint8_t *)text.data;
        size_t start = head[1] == 126 ? 4 : head[1] == 127 ? 10 : 2;
        uint64_t len = start == 2 ? head[1] : 0;

        assert(start <= text.len);
        for (size_t i = 2; i < start; i++)
            len = len << 8 | head[i];

        struct bytes payload = {text.data + start, MIN(len, text.len - start)};
        bool is_control = head[0] & 0x08;

        if (!is_control)
            buffer_append(&message, payload);
        assert(!holds(payload, VALUE) && !holds(buffer_bytes(&message), VALUE));
        if (!is_control && (head[0] & 0x80))
            buffer_clear(&message);
        text = bytes_slice(text, start + payload.len, text.len);
    }
}

static void check_received(const struct talk *talk, size_t last_response)
{
    struct bytes text = buffer_bytes(&talk->received);
    size_t end = text.len;

    /* The proxy's own fields end the head that switches. */
    if (talk->exchange.response.stage == PROXY_MASKED_FRAMES) {
        const char *head = text.data + last_response;

        end = (size_t)(strstr(head, SWITCHED) - text.data) + strlen(SWITCHED);
        check_frames(bytes_slice(text, end, text.len));
    }
    assert(!holds(bytes_slice(text, 0, end), VALUE));
}

/* `*last_response` gets where that begins, in what the client has received. */
static void converse(struct talk *talk, size_t *last_response, struct bytes requests,
                     struct bytes answers, size_t step)
{
    for (size_t left = SIZE_MAX; left != requests.len + answers.len;) {
        left = requests.len + answers.len;
        if (!talk_feed(talk, true, &requests, step))
            return;

        if (talk->exchange.response.stage == PROXY_MASKED_HEAD && answers.len > 0)
            *last_response = talk->received.len;

        /* One response at a time, as a host would send them. */
        for (size_t completed = talk->exchange.completed;
             answers.len > 0 && !talk->exchange.is_over && talk->exchange.completed == completed;) {
            struct bytes piece = bytes_slice(answers, 0, MIN(step, answers.len));

            if (!proxy_exchange_answer(&talk->exchange, &piece, &talk->received, &talk->err))
                return;
            answers = bytes_slice(answers, (size_t)(piece.data - answers.data), answers.len);
        }
    }
    proxy_masked_response_end(&talk->exchange.response, &talk->received, &talk->err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    const char *mark = memmem(data, size, "~~", 2);
    size_t end = mark ? (size_t)(mark - input.data) : size;
    struct bytes requests = bytes_slice(input, 0, end);
    bool has_tls = size % 5 != 0;
    size_t last_response = 0;
    CLEANUP(talk_clear) struct talk talk;

    talk_begin(&talk, has_tls);
    converse(&talk, &last_response, requests, bytes_slice(input, MIN(end + 2, size), size),
             size % 2 ? size : 1 + size % 7);
    check_received(&talk, last_response);
    assert(!strstr(talk.err.message, VALUE));
    assert(has_tls || talk.exchange.credentials.sent.count == 0);
    assert(!string_list_has(&talk.exchange.credentials.sent, "FAR"));
    return 0;
}
