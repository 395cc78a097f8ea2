#pragma once

#include "protocol/base/bytes.h"
#include "protocol/base/members.h"
#include "protocol/base/uuid.h"
#include "sessions/sandbox/public.h"

struct session;

/* What a running session keeps in the column `live` of its row, so that the next gateway can find
 * its processes and take its place. Later versions read it: never change what a key means. */
struct stored_session {
    json_t *json; /* owns the three below */
    json_t *network;
    json_t *kernels; /* [{"id", "number", "spec", "cwd", "env", "source"?, "why_cold"?}] */
    json_t *checkpoints;

    struct stored_sandbox sandbox;
    const char *stop_reason; /* NULL unless it was ending */
    const char *loose_seed;  /* may be NULL or empty */
    int64_t last_kernel_number;
    bool is_provisional;
    bool is_from_this_boot;
};

/* Stands in for it in a provisional session's new row. */
#define STORED_PROVISIONAL JSON_TEXT({"provisional":true})

/* Fills a zeroed `stored`, as far as it can. Clear it afterwards, whatever the result. */
bool stored_session_read(struct stored_session *stored, struct bytes text, const char *boot,
                         struct error *err);
void stored_session_clear(struct stored_session *stored);

/* Stores it for `session`. Call it whenever any of it has changed. */
void stored_session_save(struct session *session);

/* Stores a seed that nothing else stored names, for the next gateway to end; "" once it has a use.
 */
void stored_session_set_loose_seed(struct session *session, struct uuid name);
