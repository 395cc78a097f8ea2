#pragma once

#include "protocol/base/bytes.h"
#include "protocol/base/members.h"
#include "sessions/sandbox/stored.h"

/* What a running session keeps in its row, so that the next gateway can find its processes and
 * take its place. session_note writes it. Later versions read it: never change what a key means. */
struct live {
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
#define LIVE_PROVISIONAL JSON_TEXT({"provisional":true})

/* Fills a zeroed `live`, as far as it can. Clear it afterwards, whatever the result. */
bool live_read(struct live *live, struct bytes text, const char *boot, struct error *err);
void live_clear(struct live *live);
