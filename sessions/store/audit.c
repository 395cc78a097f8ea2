#include "sessions/store/audit.h"

#include <sodium.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/timer.h"
#include "protocol/base/utf8.h"

#define MAX_TEXT_BYTES (64 * KIB)

enum {
    FAILURE_PERIOD_MS = 10 * 1000,
    FAILURES_PER_PERIOD = 20,
};

static struct {
    struct journal *journal;
    bool keeps_code;
    char *key;
    struct timer *failure_period;
    int64_t failures; /* in this period */
    int64_t dropped;  /* since the last record that found room */
} audit;

static bool append(struct audit_subject subject, const char *event, json_t *details)
{
    AUTO_JSON json_t *record =
        json_pack("{ss ss ss* ss* ss*}", "time", clock_format(clock_wall_us()).text, "event", event,
                  "actor", subject.actor, "owner", subject.owner, "session", subject.session);

    json_object_update_missing(record, details);

    AUTO_FREE char *line = record ? json_to_text(record) : NULL;
    return line && journal_append(audit.journal, line);
}

static void admit_losses(void)
{
    AUTO_JSON json_t *count = audit.dropped ? json_pack("{sI}", "count", audit.dropped) : NULL;

    if (count && append((struct audit_subject){0}, "records_dropped", count))
        audit.dropped = 0;
}

void audit_record(struct audit_subject subject, const char *event, json_t *details)
{
    AUTO_JSON json_t *owned = details;

    if (!audit.journal)
        return;
    admit_losses();
    if (!append(subject, event, owned))
        audit.dropped++;
}

struct audit_subject audit_on(const struct record *session, const char *actor)
{
    return (struct audit_subject){actor, session->owner, session->id.text};
}

static size_t kept_len(struct bytes text)
{
    return text.len > MAX_TEXT_BYTES ? utf8_boundary(text, MAX_TEXT_BYTES) : text.len;
}

json_t *audit_text(const char *text)
{
    AUTO_FREE char *kept = alloc_substring(text, kept_len(bytes_of(text)));

    return json_lossy_string(kept);
}

/* The key keeps a short secret from being guessed by someone who has only the log. */
static void add_digest(json_t *details, const char *name, struct bytes text)
{
    AUTO_FREE char *length_name = alloc_format("%s_bytes", name);
    AUTO_FREE char *digest_name = alloc_format("%s_digest", name);
    unsigned char digest[crypto_generichash_blake2b_BYTES];
    char hex[2 * sizeof(digest) + 1];

    crypto_generichash_blake2b(digest, sizeof(digest), (const unsigned char *)text.data, text.len,
                               (const unsigned char *)audit.key, strlen(audit.key));
    sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest));
    json_object_set_new(details, length_name, json_integer((json_int_t)text.len));
    json_object_set_new(details, digest_name, json_string(hex));
}

/* `text` is UTF-8, and may hold NULs. */
static void add_code(json_t *details, const char *key, struct bytes text)
{
    if (!audit.keeps_code) {
        add_digest(details, key, text);
        return;
    }
    json_object_set_new(details, key, json_stringn(text.data, kept_len(text)));
    if (kept_len(text) < text.len)
        json_object_set_new(details, "truncated", json_true());
}

static void record_code(struct audit_subject subject, const char *kernel_id, const char *event,
                        struct bytes code, struct bytes expressions)
{
    AUTO_BUFFER struct buffer text = {0};
    json_t *details = json_pack("{ss}", "kernel", kernel_id);

    json_raw_decode(code, &text);
    add_code(details, "code", buffer_bytes(&text));
    if (json_raw_is_object(expressions) &&
        json_raw_next(&(struct json_raw_cursor){.container = expressions}))
        add_code(details, "user_expressions", expressions);
    audit_record(subject, event, details);
}

void audit_add_command(json_t *details, json_t *argv, struct bytes input)
{
    if (!audit.journal)
        return;
    if (audit.keeps_code) {
        AUTO_FREE char *text = alloc_substring(input.data, kept_len(input));

        json_object_set(details, "argv", argv);
        if (input.len > 0)
            json_object_set_new(details, "stdin", json_lossy_string(text));
        return;
    }

    AUTO_FREE char *arguments = json_to_text(argv);
    add_digest(details, "argv", bytes_of(arguments));
    if (input.len > 0)
        add_digest(details, "stdin", input);
}

void audit_message(struct audit_subject subject, const char *kernel_id,
                   const struct message *message)
{
    if (!audit.journal)
        return;

    /* As the kernel will read it, whatever escapes the client chose. */
    struct bytes type = message_field(message, PART_HEADER, "msg_type");

    if (json_raw_says(type, "execute_request")) {
        record_code(subject, kernel_id, "execute", message_field(message, PART_CONTENT, "code"),
                    message_field(message, PART_CONTENT, "user_expressions"));
    } else if (json_raw_says(type, "debug_request") &&
               json_raw_says(message_field(message, PART_CONTENT, "command"), "evaluate")) {
        struct bytes arguments = message_field(message, PART_CONTENT, "arguments");

        if (json_raw_is_object(arguments)) {
            record_code(subject, kernel_id, "debug_evaluate",
                        json_raw_member(arguments, "expression"), BYTES(""));
        }
    }
}

static void end_failure_period(void *context)
{
    if (audit.failures > FAILURES_PER_PERIOD) {
        audit_record((struct audit_subject){0}, "auth_omitted",
                     json_pack("{sI}", "count", audit.failures - FAILURES_PER_PERIOD));
    }
    audit.failures = 0;
}

void audit_failed_authentication(json_t *details)
{
    AUTO_JSON json_t *owned = details;

    if (!audit.journal)
        return;
    if (audit.failures == 0)
        timer_start(audit.failure_period, FAILURE_PERIOD_MS);
    if (++audit.failures <= FAILURES_PER_PERIOD)
        audit_record((struct audit_subject){0}, "auth_failed", TAKE(owned));
}

bool audit_open(struct event_base *loop, const struct audit_options *options, struct error *err)
{
    if (strlen(options->key) < crypto_generichash_blake2b_KEYBYTES_MIN ||
        strlen(options->key) > crypto_generichash_blake2b_KEYBYTES_MAX)
        return error_set(err, ERROR_INVALID, "the audit log's key must have 16 to 64 characters");
    audit.journal = journal_open(loop, &options->file, err);
    if (!audit.journal)
        return error_wrap(err, "the audit log");
    audit.keeps_code = options->keeps_code;
    audit.key = alloc_string(options->key);
    audit.failure_period = timer_new(loop, end_failure_period, NULL);
    return true;
}

void audit_close(void)
{
    if (!audit.journal)
        return;
    end_failure_period(NULL);
    admit_losses();
    timer_free(TAKE(audit.failure_period));
    journal_close(TAKE(audit.journal));
    free(TAKE(audit.key));
}
