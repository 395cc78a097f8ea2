/* An image that is too large goes back into the jail that made it, to a program that shrinks it.
 * The gateway reads no more of any image than its header. */

#include "gateway/fronts/mcp/pictures.h"

#include <sys/param.h>

#include "gateway/fronts/mcp/image_header.h"
#include "protocol/base/alloc.h"
#include "protocol/base/embed.h"
#include "sessions/session/public.h"

enum {
    /* For all of a result's images: 800,000 bytes as base64. */
    ALLOWANCE_BYTES = 600000,
    /* Models' APIs refuse more in a conversation that holds many images. */
    MAX_SIDE = 2000,
    /* Of the session's memory limit, which the shrinker shares with the kernel. */
    BYTES_PER_PIXEL = 32,
    SHRINK_TIMEOUT_S = 30,
};

const char *const picture_types[] = {"image/png", "image/jpeg",    "image/gif", "image/webp",
                                     "image/bmp", "image/svg+xml", NULL};

extern const char script_shrink_image[];
EMBED(script_shrink_image, "kernel-shim/python/shrink_image.py");

struct gallery {
    struct exchange *exchange;
    void (*done)(struct exchange *exchange);
    size_t share_bytes; /* the most that one picture may take */
    size_t at;
    struct follower *follower; /* of the shrinker, while there is one */
    size_t sent_bytes;
};

static struct picture *current(const struct gallery *gallery)
{
    return &gallery->exchange->answer.pictures[gallery->at];
}

/* What small pictures leave of their shares goes to the large ones. */
static size_t choose_share(const struct answer *answer)
{
    size_t share = 0;

    for (size_t round = 0; round < answer->picture_count; round++) {
        size_t left = ALLOWANCE_BYTES;
        size_t large = 0;

        for (size_t i = 0; i < answer->picture_count; i++) {
            size_t len = answer->pictures[i].bytes.len;

            if (len <= share && !answer->pictures[i].is_altered)
                left -= len;
            else
                large++;
        }
        if (large > 0)
            share = left / large;
    }
    return share;
}

static bool fits(struct picture *picture, size_t max_bytes, struct image_header *header)
{
    if (picture->bytes.len > max_bytes ||
        !image_header_read(buffer_bytes(&picture->bytes), header) ||
        MAX(header->width, header->height) > MAX_SIDE)
        return false;
    alloc_replace(&picture->type, header->type);
    return true;
}

static void leave_out(struct gallery *gallery, const char *why)
{
    struct picture *picture = current(gallery);

    buffer_clear(&picture->bytes);
    answer_note(&gallery->exchange->answer,
                "Image %zu is not shown: %s. The original has %zu bytes, and is %s",
                gallery->at + 1, why, picture->original_bytes, picture->whereabouts);
}

static void read_stream(const struct command *command, enum command_stream stream,
                        struct buffer *out)
{
    const struct transcript *transcript = command_transcript(command);
    struct excerpt excerpt = transcript_excerpt(transcript, stream);

    buffer_clear(out);
    while (out->len <= ALLOWANCE_BYTES && transcript_read_excerpt(transcript, &excerpt, out))
        continue;
}

/* The session's code may have replaced the shrinker, so its result is judged like any image. */
static void take_result(struct gallery *gallery, const struct command *command)
{
    const struct command_state *state = command_state(command);
    struct picture *picture = current(gallery);
    AUTO_BUFFER struct buffer errors = {0};
    AUTO_BUFFER struct buffer why = {0};
    struct image_header header;

    if (state->status != COMMAND_EXITED || state->exit_code != 0) {
        read_stream(command, COMMAND_STDERR, &errors);
        buffer_add(&why, "python3 could not shrink it: ");
        answer_last_line(state->error ? bytes_of(state->error) : buffer_bytes(&errors), &why);
        leave_out(gallery, why.data);
        return;
    }
    read_stream(command, COMMAND_STDOUT, &picture->bytes);
    if (transcript_is_truncated(command_transcript(command)) ||
        !fits(picture, gallery->share_bytes, &header)) {
        leave_out(gallery, "shrinking it gave no image that fits");
        return;
    }
    answer_note(&gallery->exchange->answer,
                "Image %zu was reduced to fit, and is shown at %ux%u. The original has %zu bytes, "
                "and is %s",
                gallery->at + 1, header.width, header.height, picture->original_bytes,
                picture->whereabouts);
}

static void dismiss_shrinker(void *context)
{
    struct gallery *gallery = context;
    struct command *command = gallery->follower ? follower_command(gallery->follower) : NULL;

    follower_free(TAKE(gallery->follower));
    if (command)
        command_forget(command);
}

static void advance(struct gallery *gallery);

static void on_end(const struct follower_end *end, void *context)
{
    struct gallery *gallery = context;

    take_result(gallery, end->command);
    dismiss_shrinker(gallery);
    gallery->at++;
    advance(gallery);
}

static bool send_original(struct command *command, void *context)
{
    struct gallery *gallery = context;
    struct bytes original = buffer_bytes(&current(gallery)->bytes);

    while (gallery->sent_bytes < original.len && command_wants_input(command)) {
        size_t end = MIN(original.len, gallery->sent_bytes + COMMAND_MAX_WRITE_BYTES);

        if (!command_write(command, bytes_slice(original, gallery->sent_bytes, end),
                           end == original.len, &(struct error){0}))
            break;
        gallery->sent_bytes = end;
    }
    return true;
}

static struct command *start_shrinker(struct session *session, size_t max_bytes, struct error *err)
{
    size_t max_pixels = (size_t)session_limits(session)->memory_mb * MIB / BYTES_PER_PIXEL;
    AUTO_FREE char *bytes = alloc_format("%zu", max_bytes);
    AUTO_FREE char *pixels = alloc_format("%zu", max_pixels);
    const char *const words[] = {"python3", "-c", script_shrink_image, bytes, pixels};
    AUTO_STRINGS struct string_list argv = {0};

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        string_list_add(&argv, words[i]);

    /* Not in the workspace, where a user's io.py or random.py would be imported. */
    struct command_request request = {
        .argv = &argv,
        .cwd = "/",
        .keep_input_open = true,
        .timeout_s = MIN(SHRINK_TIMEOUT_S, session_profile(session)->ceilings.timeout_s)};
    return command_start(session_commands(session), &request, err);
}

static bool shrink(struct gallery *gallery, struct error *err)
{
    static const struct follower_handlers handlers = {on_end, .on_change = send_original};
    const struct exchange *exchange = gallery->exchange;
    const struct picture *picture = current(gallery);
    struct session *session =
        manager_find_session(exchange->mcp->manager, exchange->answer.session.text);

    if (strcmp(picture->type, "image/svg+xml") == 0)
        return error_set(err, ERROR_INVALID, "it is SVG; draw it as PNG to see it");
    if (picture->original_bytes > PICTURE_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "it is over %zu MiB", PICTURE_MAX_BYTES / MIB);
    if (picture->bytes.len == 0)
        return error_set(err, ERROR_INVALID, "it is empty");
    if (!session)
        return error_set(err, ERROR_CONFLICT, "it needs shrinking, and the session has stopped");

    struct command *command = start_shrinker(session, gallery->share_bytes, err);
    if (!command)
        return false;
    gallery->sent_bytes = 0;
    gallery->follower = follow_command(exchange->mcp->loop, command, (struct transcript_cursor){0},
                                       &handlers, gallery);
    return true;
}

static void advance(struct gallery *gallery)
{
    struct error err;

    for (; gallery->at < gallery->exchange->answer.picture_count; gallery->at++) {
        struct picture *picture = current(gallery);

        picture->is_altered |= picture->bytes.len > gallery->share_bytes;
        if (!picture->is_altered)
            continue;
        if (shrink(gallery, &err))
            return;
        leave_out(gallery, err.message);
    }
    gallery->done(gallery->exchange);
}

void pictures_fit(struct exchange *exchange, void (*done)(struct exchange *exchange))
{
    static const struct work_class class = {.clear = dismiss_shrinker};
    struct gallery *gallery = exchange_begin_work(exchange, &class, sizeof(*gallery));
    struct answer *answer = &exchange->answer;
    struct image_header header;

    for (size_t i = 0; i < answer->picture_count; i++)
        answer->pictures[i].is_altered = !fits(&answer->pictures[i], ALLOWANCE_BYTES, &header);
    gallery->exchange = exchange;
    gallery->done = done;
    gallery->share_bytes = choose_share(answer);
    advance(gallery);
}
