#include "gateway/fronts/jupyter/backlog.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"

#define MAX_JOINED_BYTES (64 * KIB)

enum {
    ENTRY_OVERHEAD_BYTES = 256,
    JOIN_FROM_ENTRIES = 64
};

/* A message, or else a gap. */
struct entry {
    TAILQ_ENTRY(entry) links;
    size_t bytes;
    struct message *message;
    struct buffer more_text; /* escaped text of the stream messages joined to this one */
    struct blob *gap_parent;
    size_t gap_bytes;
};

struct backlog {
    TAILQ_HEAD(entries, entry) entries;
    size_t count;
    size_t bytes;
    size_t max_bytes;
    const struct author *author;
    struct entry *exempt;  /* the large message that is not counted */
    struct entry *trimmed; /* nothing up to here can be left out */
};

static void resize(struct backlog *backlog, struct entry *entry, size_t bytes)
{
    backlog->bytes += bytes - entry->bytes;
    entry->bytes = bytes;
}

static void remove_entry(struct backlog *backlog, struct entry *entry)
{
    if (backlog->exempt == entry)
        backlog->exempt = NULL;
    if (backlog->trimmed == entry)
        backlog->trimmed = TAILQ_PREV(entry, entries, links);
    TAILQ_REMOVE(&backlog->entries, entry, links);
    backlog->count--;
    resize(backlog, entry, 0);
    message_release(entry->message);
    buffer_clear(&entry->more_text);
    blob_release(entry->gap_parent);
    free(entry);
}

static bool is_plain_stream(const struct message *message)
{
    return message && message->channel == CHANNEL_IOPUB && message_is(message, "stream") &&
           message->part_count == PART_BUFFERS && message_size(message) < MAX_JOINED_BYTES &&
           json_raw_is_string(message_field(message, PART_CONTENT, "name"));
}

static bool join(struct backlog *backlog, const struct message *message)
{
    struct entry *last = TAILQ_LAST(&backlog->entries, entries);

    if (backlog->count < JOIN_FROM_ENTRIES || last->bytes >= MAX_JOINED_BYTES ||
        !is_plain_stream(last->message) || !is_plain_stream(message) ||
        !bytes_equal(last->message->parts[PART_PARENT], message->parts[PART_PARENT]) ||
        !bytes_equal(message_field(last->message, PART_CONTENT, "name"),
                     message_field(message, PART_CONTENT, "name")))
        return false;

    struct bytes text = json_raw_inside(message_field(message, PART_CONTENT, "text"));
    buffer_append(&last->more_text, text);
    resize(backlog, last, last->bytes + text.len);
    return true;
}

static void leave_out(struct backlog *backlog, struct entry *entry)
{
    struct entry *before = TAILQ_PREV(entry, entries, links);
    struct bytes parent = entry->message->parts[PART_PARENT];
    size_t lost = entry->message->parts[PART_CONTENT].len + entry->more_text.len;

    if (before && before->gap_parent && bytes_equal(blob_bytes(before->gap_parent), parent)) {
        before->gap_bytes += lost;
        remove_entry(backlog, entry);
        return;
    }
    entry->gap_parent = blob_copy(parent);
    entry->gap_bytes = lost;
    resize(backlog, entry, ENTRY_OVERHEAD_BYTES + parent.len);
    message_release(TAKE(entry->message));
    buffer_clear(&entry->more_text);
}

static bool trim(struct backlog *backlog)
{
    while (backlog->bytes > backlog->max_bytes) {
        struct entry *entry =
            backlog->trimmed ? TAILQ_NEXT(backlog->trimmed, links) : TAILQ_FIRST(&backlog->entries);

        if (!entry)
            return false;
        backlog->trimmed = entry;
        if (entry != backlog->exempt && message_is_expendable(entry->message))
            leave_out(backlog, entry);
    }
    return true;
}

bool backlog_push(struct backlog *backlog, struct message *message)
{
    if (join(backlog, message))
        return trim(backlog);

    struct entry *entry = alloc_zeroed(sizeof(*entry));
    entry->message = message_retain(message);
    TAILQ_INSERT_TAIL(&backlog->entries, entry, links);
    backlog->count++;
    if (!backlog->exempt && message_size(message) > backlog->max_bytes / 2)
        backlog->exempt = entry;
    else
        resize(backlog, entry, ENTRY_OVERHEAD_BYTES + message_size(message));
    return trim(backlog);
}

static struct message *with_joined_text(const struct entry *entry)
{
    AUTO_BUFFER struct buffer content = {0};
    struct error err;

    MEMBERS_OPEN(&content, MEMBER_RAW("name", message_field(entry->message, PART_CONTENT, "name")));
    members_begin(&content, "text", "\"");
    buffer_append(&content, json_raw_inside(message_field(entry->message, PART_CONTENT, "text")));
    buffer_append(&content, buffer_bytes(&entry->more_text));
    buffer_add(&content, "\"}");
    return alloc_check(
        message_with_part(entry->message, PART_CONTENT, buffer_bytes(&content), &err));
}

struct message *backlog_pop(struct backlog *backlog)
{
    struct entry *entry = TAILQ_FIRST(&backlog->entries);
    struct message *message;

    if (!entry)
        return NULL;
    if (entry->gap_parent) {
        message = compose_notice(backlog->author, blob_bytes(entry->gap_parent),
                                 "About %zu bytes of output were left out, because this client "
                                 "was over %zu bytes behind (client_backlog_bytes).",
                                 entry->gap_bytes, backlog->max_bytes);
    } else {
        message = entry->more_text.len > 0 ? with_joined_text(entry) : TAKE(entry->message);
    }
    remove_entry(backlog, entry);
    return message;
}

void backlog_remove_status(struct backlog *backlog, const char *state)
{
    struct entry *next;

    for (struct entry *entry = TAILQ_FIRST(&backlog->entries); entry; entry = next) {
        next = TAILQ_NEXT(entry, links);
        if (entry->message && message_is_status(entry->message, state))
            remove_entry(backlog, entry);
    }
}

struct backlog *backlog_new(size_t max_bytes, const struct author *author)
{
    struct backlog *backlog = alloc_zeroed(sizeof(*backlog));

    TAILQ_INIT(&backlog->entries);
    backlog->max_bytes = max_bytes;
    backlog->author = author;
    return backlog;
}

void backlog_free(struct backlog *backlog)
{
    if (!backlog)
        return;
    while (!TAILQ_EMPTY(&backlog->entries))
        remove_entry(backlog, TAILQ_FIRST(&backlog->entries));
    free(backlog);
}
