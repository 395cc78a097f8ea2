#include "gateway/cluster/question.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "gateway/cluster/outbound.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "gateway/server/token.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

#define PROOF_HEADER "Cellblock-Proof"
#define BODY_PARAMETER "body"
#define MAX_REPORT_BYTES (8 * KIB)

struct proof {
    char text[2 * crypto_auth_hmacsha256_BYTES + 1];
};

struct question {
    const struct asker *asker;
    struct fetch *fetch;
    struct proof proof;
    question_done *done;
    void *context;
};

/* A question's proof covers its query, which has a nonce. An answer's covers the question's proof
 * and its own body. */
static struct proof prove(const struct asker *asker, const char *occasion, struct bytes text)
{
    struct bytes key = keyring_admin_digest(asker->keyring);
    crypto_auth_hmacsha256_state state;
    unsigned char mac[crypto_auth_hmacsha256_BYTES];
    struct proof proof;

    crypto_auth_hmacsha256_init(&state, (const unsigned char *)key.data, key.len);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)occasion, strlen(occasion) + 1);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)text.data, text.len);
    crypto_auth_hmacsha256_final(&state, mac);
    sodium_bin2hex(proof.text, sizeof(proof.text), mac, sizeof(mac));
    return proof;
}

static bool proves(const char *header, struct proof expected)
{
    return token_matches(header, expected.text);
}

/* Unknown keys are passed over, so that nodes of different versions can meet. */
static bool read_report(struct bytes body, struct report *report)
{
    struct error err;
    AUTO_JSON json_t *json = json_parse_object(body, &err);
    const char *name = "";
    const char *instance = "";
    const char *refusal = "";
    const char *tokens = "";
    int64_t move = MOVE_ANSWER_NONE;

    *report = (struct report){.max_sessions = 1};
    if (!json || !json_field_string(json, "name", &name, &err) || !tag_name_is_valid(name) ||
        !json_field_string(json, "instance", &instance, &err) || !uuid_is_valid(instance) ||
        !json_field_string(json, "refusal", &refusal, &err) ||
        !json_field_string(json, "tokens", &tokens, &err) ||
        !json_field_integer(json, "move", 0, MOVE_ANSWER_REFUSED, &move, &err))
        return false;
    report->move = (enum move_answer)move;
    snprintf(report->refusal, sizeof(report->refusal), "%s", refusal);
    snprintf(report->name, sizeof(report->name), "%s", name);
    snprintf(report->tokens.text, sizeof(report->tokens.text), "%s", tokens);
    report->instance = uuid_of(instance);
    return json_field_integer(json, "sessions", 0, INT32_MAX, &report->sessions, &err) &&
           json_field_integer(json, "max_sessions", 1, INT32_MAX, &report->max_sessions, &err) &&
           json_field_bool(json, "has_room", &report->has_room, &err) &&
           json_field_bool(json, "is_draining", &report->is_draining, &err) &&
           json_field_bool(json, "holds", &report->holds, &err) &&
           json_field_bool(json, "has_id", &report->has_id, &err) &&
           json_field_bool(json, "is_giving", &report->is_giving, &err) &&
           json_field_bool(json, "was_asked", &report->key.was_asked, &err) &&
           json_field_bool(json, "is_being_placed", &report->key.is_being_placed, &err);
}

/* `report` is NULL for an exchange. */
static const char *check(const struct question *question, const struct fetch_result *result,
                         struct report *report)
{
    if (result->failure)
        return result->failure;
    if (result->reply->status == 503)
        return "it has too many connections";
    if (result->reply->status != 200 ||
        !proves(http_head_header(&result->reply->head, PROOF_HEADER),
                prove(question->asker, question->proof.text, result->body)))
        return "it is not a node with this node's token and base_url";
    return !report || read_report(result->body, report) ? NULL : "its report is malformed";
}

static void on_fetched(void *context, const struct fetch_result *fetched)
{
    AUTO_FREE struct question *question = context;
    struct fetch_result result = *fetched;
    struct report report;

    result.failure = check(question, fetched, &report);
    question->done(question->context, result.failure ? NULL : &report, &result);
}

struct question *question_ask(struct asker *asker, struct peer *peer, const char *method,
                              const struct string_list *subject, question_done *done, void *context)
{
    struct question *question = alloc_zeroed(sizeof(*question));
    AUTO_STRINGS struct string_list parameters = {0};
    AUTO_BUFFER struct buffer query = {0};

    string_list_add(&parameters, "nonce");
    string_list_add(&parameters, uuid_new().text);
    string_list_extend(&parameters, subject);
    outbound_write_query(&parameters, &query);
    *question =
        (struct question){asker, NULL, prove(asker, method, buffer_bytes(&query)), done, context};

    AUTO_FREE char *request =
        alloc_format("%s %s" QUESTION_PATH "%s HTTP/1.1\r\n"
                     "Host: localhost\r\n" PROOF_HEADER ": %s\r\n\r\n",
                     method, asker->base_url, query.data, question->proof.text);
    question->fetch = fetch_start(&(struct fetch_plan){
        &asker->peering, peer, method, bytes_of(request), MAX_REPORT_BYTES, on_fetched, question});
    return question;
}

static struct proof digest_body(struct bytes body)
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    struct proof digest;

    crypto_hash_sha256(hash, (const unsigned char *)body.data, body.len);
    sodium_bin2hex(digest.text, sizeof(digest.text), hash, sizeof(hash));
    return digest;
}

static void on_exchanged(void *context, const struct fetch_result *fetched)
{
    AUTO_FREE struct question *question = context;
    struct fetch_result result = *fetched;

    result.failure = check(question, fetched, NULL);
    question->done(question->context, NULL, &result);
}

struct question *question_exchange(struct asker *asker, struct peer *peer, const char *path,
                                   struct bytes body, size_t max_bytes, question_done *done,
                                   void *context)
{
    struct question *question = alloc_zeroed(sizeof(*question));
    AUTO_FREE char *query =
        alloc_format("?nonce=%s&" BODY_PARAMETER "=%s", uuid_new().text, digest_body(body).text);
    AUTO_BUFFER struct buffer request = {0};

    *question =
        (struct question){asker, NULL, prove(asker, "POST", bytes_of(query)), done, context};
    buffer_format(&request,
                  "POST %s%s%s HTTP/1.1\r\nHost: localhost\r\n" PROOF_HEADER
                  ": %s\r\nContent-Length: %zu\r\n\r\n",
                  asker->base_url, path, query, question->proof.text, body.len);
    buffer_append(&request, body);
    question->fetch = fetch_start(&(struct fetch_plan){
        &asker->peering, peer, "POST", buffer_bytes(&request), max_bytes, on_exchanged, question});
    return question;
}

bool question_covers_body(const struct http_request *request, struct bytes body)
{
    return proves(http_request_query(request, BODY_PARAMETER), digest_body(body));
}

char *question_write_upload(const struct asker *asker, const char *path, const char *query)
{
    return alloc_format("POST %s%s%s HTTP/1.1\r\nHost: localhost\r\n" PROOF_HEADER
                        ": %s\r\nTransfer-Encoding: chunked\r\n\r\n",
                        asker->base_url, path, query, prove(asker, "POST", bytes_of(query)).text);
}

void question_cancel(struct question *question)
{
    if (!question)
        return;
    fetch_cancel(question->fetch);
    free(question);
}

bool question_is_genuine(const struct asker *asker, const struct http_request *request)
{
    AUTO_BUFFER struct buffer query = {0};

    outbound_write_query(&http_request_head(request)->target.parameters, &query);
    return proves(http_request_header(request, PROOF_HEADER),
                  prove(asker, http_request_method(request), buffer_bytes(&query)));
}

void question_answer(const struct asker *asker, struct http_request *request,
                     const struct report *report)
{
    AUTO_JSON json_t *json = alloc_check(json_pack(
        "{ss ss sI sI sb sb sb sb sb sb si ss sb ss}", "name", report->name, "instance",
        report->instance.text, "sessions", (json_int_t)report->sessions, "max_sessions",
        (json_int_t)report->max_sessions, "has_room", report->has_room, "holds", report->holds,
        "was_asked", report->key.was_asked, "is_being_placed", report->key.is_being_placed,
        "has_id", report->has_id, "is_giving", report->is_giving, "move", report->move, "refusal",
        report->refusal, "is_draining", report->is_draining, "tokens", report->tokens.text));
    AUTO_FREE char *body = json_to_text(json);

    question_answer_text(asker, request, bytes_of(body));
}

void question_answer_text(const struct asker *asker, struct http_request *request,
                          struct bytes text)
{
    struct proof proof = prove(asker, http_request_header(request, PROOF_HEADER), text);

    http_response_header(request, PROOF_HEADER, proof.text);
    http_respond(request, 200, HTTP_JSON_TYPE, text);
}
