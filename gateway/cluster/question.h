#pragma once

#include "gateway/cluster/asked_keys.h"
#include "gateway/cluster/fetch.h"
#include "gateway/http/request.h"
#include "gateway/server/issued_tokens.h"
#include "gateway/server/keyring.h"
#include "gateway/server/tag.h"
#include "protocol/base/uuid.h"

/* What nodes ask each other: who are you, have you room, and do you hold this? A question and its
 * answer each carry an HMAC under the gateway's token, so that clients' requests go only to an
 * address that has shown that it knows the token, and only nodes can ask. */

#define QUESTION_PATH "/cluster/node"

/* To a question about a move: see intake.h. Nodes send these numbers to each other. */
enum move_answer {
    MOVE_ANSWER_NONE = 0,
    MOVE_ANSWER_WORKING = 1,
    MOVE_ANSWER_READY = 2,
    MOVE_ANSWER_TAKEN = 3,
    MOVE_ANSWER_REFUSED = 4,
};

struct report {
    char name[TAG_MAX_NAME_BYTES + 1];
    struct uuid instance; /* differs between processes */
    int64_t sessions;
    int64_t max_sessions;
    bool has_room;
    bool is_draining;
    struct issued_summary tokens; /* empty from a node that has none to share */
    bool is_giving; /* its sessions to the others, after which it may go at any moment */
    bool holds;     /* what the question was about */
    bool has_id;    /* that the question named */
    struct key_history key;
    enum move_answer move;
    char refusal[sizeof(((struct error *)0)->message)];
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

/* Posts `body` to `path`, for an answer that is any text. `done` gets no report. */
struct question *question_exchange(struct asker *asker, struct peer *peer, const char *path,
                                   struct bytes body, size_t max_bytes, question_done *done,
                                   void *context);

/* Accepts NULL. */
void question_cancel(struct question *question);

/* The head of a POST whose chunks are to follow, with a proof that covers `query`. The caller frees
 * it. */
char *question_write_upload(const struct asker *asker, const char *path, const char *query);

/* For the node that is asked. */
bool question_is_genuine(const struct asker *asker, const struct http_request *request);
void question_answer(const struct asker *asker, struct http_request *request,
                     const struct report *report);

/* The same, for an exchange that is genuine. */
bool question_covers_body(const struct http_request *request, struct bytes body);
void question_answer_text(const struct asker *asker, struct http_request *request,
                          struct bytes text);
