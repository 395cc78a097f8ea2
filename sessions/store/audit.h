#pragma once

#include <event2/event.h>
#include <jansson.h>

#include "protocol/jupyter/message.h"
#include "sessions/store/audit_file.h"
#include "sessions/store/record.h"

/* The record of who did what: one JSON object per line, as docs/security.md describes. Like the
 * ordinary log, a process has one, and it is for the loop's thread alone. Until it is opened,
 * records go nowhere. */

struct audit_options {
    struct journal_options file;
    bool keeps_code; /* or else only its length, and a digest */
    const char *key; /* of those digests: 16 to 64 characters */
};

bool audit_open(struct event_base *loop, const struct audit_options *options, struct error *err);

/* Writes what is still waiting. */
void audit_close(void);

/* Each member may be NULL. */
struct audit_subject {
    const char *actor;   /* the name of the token that asked; NULL if the gateway acted alone */
    const char *owner;   /* whose session or workspace it was */
    const char *session; /* its id */
};

struct audit_subject audit_on(const struct record *session, const char *actor);

/* Consumes `details`, an object whose members join the record, or NULL. For example:
 *
 *   audit_record(audit_on(record, call->caller->name), "file_write",
 *                json_pack("{so}", "path", audit_text(path)));
 */
void audit_record(struct audit_subject subject, const char *event, json_t *details);

/* A string for a record, from a user's text of any size and encoding. */
json_t *audit_text(const char *text);

/* Adds a command's arguments and first input to `details`. They count as code: see `keeps_code`. */
void audit_add_command(json_t *details, json_t *argv, struct bytes input);

/* Records a message on its way to a kernel, if it asks for code to be run. */
void audit_message(struct audit_subject subject, const char *kernel_id,
                   const struct message *message);

/* Records a wrong or missing token. Past an allowance, failures are only counted. */
void audit_failed_authentication(json_t *details);
