#pragma once

#include "gateway/cluster/asked_keys.h"
#include "gateway/cluster/fetch.h"
#include "gateway/http/request.h"
#include "gateway/server/keyring.h"
#include "gateway/server/tag.h"
#include "protocol/base/uuid.h"

/* What nodes ask each other: who are you, have you room, and do you hold this? A question and its
 * answer each carry an HMAC under the gateway's token, so that clients' requests go only to an
 * address that has shown that it knows the token, and only nodes can ask. */

#define QUESTION_PATH "/cluster/node"

struct report {
    char name[TAG_MAX_NAME_BYTES + 1];
    struct uuid instance; /* differs between processes */
    int64_t sessions;
    int64_t max_sessions;
    bool has_room;
    bool holds; /* what the question was about */
    struct key_history key;
};

/* It must outlive its questions. */
struct asker {
    struct peering peering;
    const char *base_url;
    const struct keyring *keyring;
};

struct question;

/* `report` is NULL after a failure. As with a fetch, the question is gone when this returns. */
typedef void question_done(void *context, const struct report *report,
                           const struct fetch_result *result);

/* `subject` is names and values for the query; see holdings.h. It may be empty. */
struct question *question_ask(struct asker *asker, struct peer *peer, const char *method,
                              const struct string_list *subject, question_done *done,
                              void *context);

/* Accepts NULL. */
void question_cancel(struct question *question);

/* For the node that is asked. */
bool question_is_genuine(const struct asker *asker, const struct http_request *request);
void question_answer(const struct asker *asker, struct http_request *request,
                     const struct report *report);
