#include "gateway/client/api.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/client/interrupts.h"
#include "gateway/server/version.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"

#define MAX_REFUSAL_BYTES (64 * KIB)

enum {
    CONNECT_TIMEOUT_S = 15,
    MAX_SILENCE_S = 300,
    INTERRUPT_GRACE_MS = 2000
};

struct api {
    const struct address *address;
    char *token;
    char *ca_file;
    CURL *curl;
    struct curl_slist *headers;
    char problem[CURL_ERROR_SIZE];
};

/* One request, while it runs. */
struct transfer {
    struct api *api;
    const struct api_request *request;
    struct error *err;
    bool has_failed; /* `err` is set */
    struct buffer refusal;
    int64_t unsent_bytes; /* of the request's file */
    unsigned interrupts_before;
    int64_t interrupted_ms;
    curl_off_t moved_bytes;
    int64_t moved_ms;
};

static long status_of(const struct api *api)
{
    long status = 0;

    curl_easy_getinfo(api->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool is_success(long status)
{
    return status >= 200 && status < 300;
}

static size_t on_body(const char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct api_request *request = transfer->request;
    struct bytes piece = {data, size * count};

    if (is_success(status_of(transfer->api))) {
        transfer->has_failed = !request->take(piece, request->context, transfer->err);
        return transfer->has_failed ? 0 : piece.len;
    }
    if (transfer->refusal.len + piece.len > MAX_REFUSAL_BYTES)
        return 0;
    buffer_append(&transfer->refusal, piece);
    return piece.len;
}

static size_t read_file(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    FILE *file = transfer->request->file;
    size_t wanted = MIN(size * count, (size_t)transfer->unsent_bytes);
    size_t got = fread(data, 1, wanted, file);

    transfer->unsent_bytes -= (int64_t)got;
    if (got == wanted)
        return got;
    if (ferror(file))
        error_errno(transfer->err, "read it");
    else
        error_set(transfer->err, ERROR_CONFLICT, "it shrank while it was read");
    transfer->has_failed = true;
    return CURL_READFUNC_ABORT;
}

/* The grace lets a quick request end, so that the caller knows what it has to undo. */
static bool is_still_wanted(struct transfer *transfer, int64_t now_ms)
{
    unsigned interrupts = interrupts_count() - transfer->interrupts_before;

    if (transfer->request->go_on)
        return transfer->request->go_on(transfer->request->context);
    if (interrupts == 0)
        transfer->interrupted_ms = now_ms;
    return interrupts < 2 && now_ms - transfer->interrupted_ms < INTERRUPT_GRACE_MS;
}

static int on_progress(void *context, curl_off_t due, curl_off_t received, curl_off_t to_send,
                       curl_off_t sent)
{
    struct transfer *transfer = context;
    int64_t now_ms = clock_now_ms();

    if (received + sent != transfer->moved_bytes) {
        transfer->moved_bytes = received + sent;
        transfer->moved_ms = now_ms;
    }
    if (transfer->has_failed)
        return 1;
    if (!is_still_wanted(transfer, now_ms)) {
        error_set(transfer->err, ERROR_FAILED, "interrupted");
        transfer->err->errnum = ECANCELED;
    } else if (now_ms - transfer->moved_ms > MAX_SILENCE_S * 1000) {
        error_set(transfer->err, ERROR_UNAVAILABLE, "%s has said nothing for %d s",
                  transfer->api->address->name, MAX_SILENCE_S);
        transfer->err->errnum = ECONNRESET;
    } else {
        return 0;
    }
    transfer->has_failed = true;
    return 1;
}

static void add_header(struct api *api, const char *line)
{
    api->headers = alloc_check(curl_slist_append(api->headers, line));
}

struct api *api_new(const struct address *address, const char *token, const char *ca_file)
{
    struct api *api = alloc_zeroed(sizeof(*api));
    CURL *curl = alloc_check(curl_easy_init());

    api->address = address;
    api->token = alloc_string(token);
    api->ca_file = alloc_string(ca_file);
    api->curl = curl;
    add_header(api, "Content-Type: application/json");
    if (token) {
        AUTO_FREE char *line = alloc_format("Authorization: Bearer %s", token);
        add_header(api, line);
    }
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, api->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "cellblock/" CELLBLOCK_VERSION);
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, address->socket);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, read_file);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, api->problem);
    if (ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);

    /* A proxy has another loopback, and no business with this one's token. */
    if (address->is_local)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    return api;
}

struct api *api_copy(const struct api *api)
{
    return api_new(api->address, api->token, api->ca_file);
}

void api_free(struct api *api)
{
    if (!api)
        return;
    curl_easy_cleanup(api->curl);
    curl_slist_free_all(api->headers);
    free(api->token);
    free(api->ca_file);
    free(api);
}

static bool report_stranger(const struct api *api, struct error *err)
{
    return error_set(err, ERROR_FAILED, "%s answered with HTTP %ld, but not as cellblock does",
                     api->address->name, status_of(api));
}

static enum error_kind kind_of(long status)
{
    switch (status) {
    case 404:
        return ERROR_NOT_FOUND;
    case 409:
        return ERROR_CONFLICT;
    case 507:
        return ERROR_NO_SPACE;
    default:
        return ERROR_FAILED;
    }
}

static bool report_refusal(const struct api *api, struct bytes body, struct error *err)
{
    AUTO_BUFFER struct buffer message = {0};
    long status = status_of(api);

    if (json_check_object(body))
        json_raw_decode(json_raw_member(body, "message"), &message);
    if (status == 401) {
        return error_set(err, ERROR_FORBIDDEN,
                         "%s refused the request: put its token in CELLBLOCK_TOKEN, or name a "
                         "--token-file",
                         api->address->name);
    }
    if (message.len > 0)
        return error_set(err, kind_of(status), "%s", message.data);
    report_stranger(api, err);

    /* A proxy says this while the gateway behind it is away. */
    err->errnum = status >= 502 && status <= 504 ? ECONNRESET : 0;
    return false;
}

static bool report_break(const struct api *api, CURLcode code, struct error *err)
{
    if (code == CURLE_COULDNT_CONNECT) {
        error_set(err, ERROR_UNAVAILABLE, "cannot connect to %s; is 'cellblock serve' running?",
                  api->address->name);
    } else {
        error_set(err, ERROR_UNAVAILABLE, "%s: %s", api->address->name,
                  api->problem[0] ? api->problem : curl_easy_strerror(code));
    }
    err->errnum = ECONNRESET;
    return false;
}

static void set_body(CURL *curl, struct transfer *transfer)
{
    const struct api_request *request = transfer->request;

    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L); /* forgets the last request's */
    if (strcmp(request->method, "HEAD") == 0) {
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    } else if (request->file) {
        transfer->unsent_bytes = request->file_bytes;
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_READDATA, transfer);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->file_bytes);
    } else if (request->body.len > 0) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body.data);
    }
}

bool api_send(struct api *api, const struct api_request *request, struct error *err)
{
    AUTO_FREE char *url = alloc_format("%s%s", api->address->base, request->path);
    struct transfer transfer = {.api = api,
                                .request = request,
                                .err = err,
                                .interrupts_before = interrupts_count(),
                                .interrupted_ms = clock_now_ms(),
                                .moved_ms = clock_now_ms()};
    CURL *curl = api->curl;

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
    set_body(curl, &transfer);

    struct curl_slist accept = {"Accept: text/event-stream, application/json", api->headers};
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, request->prefers_events ? &accept : api->headers);

    CURLcode code = curl_easy_perform(curl);
    AUTO_BUFFER struct buffer refusal = transfer.refusal;

    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, api->headers);
    if (transfer.has_failed)
        return false;
    if (status_of(api) >= 300)
        return report_refusal(api, buffer_bytes(&refusal), err);
    return code == CURLE_OK || report_break(api, code, err);
}

bool api_ignore_reply(struct bytes piece, void *context, struct error *err)
{
    return true;
}

bool api_answers_json(const struct api *api)
{
    const char *type = NULL;

    curl_easy_getinfo(api->curl, CURLINFO_CONTENT_TYPE, &type);
    return type && bytes_starts_with(bytes_of(type), "application/json");
}

static bool gather(struct bytes piece, void *context, struct error *err)
{
    struct buffer *out = context;

    if (out->len + piece.len > API_MAX_REPLY_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "a reply is over %zu MiB",
                         API_MAX_REPLY_BYTES / MIB);
    buffer_append(out, piece);
    return true;
}

bool api_call(struct api *api, const char *method, const char *path, struct bytes body,
              struct buffer *out, struct error *err)
{
    struct api_request request = {method, path, body, .take = gather, .context = out};

    return api_send(api, &request, err) &&
           (status_of(api) == 204 || json_check_object(buffer_bytes(out)) ||
            report_stranger(api, err));
}

json_t *api_json(struct api *api, const char *method, const char *path, const json_t *body,
                 struct error *err)
{
    AUTO_FREE char *text = body ? json_to_text(body) : NULL;
    AUTO_BUFFER struct buffer reply = {0};

    if (!api_call(api, method, path, bytes_of(text ? text : ""), &reply, err))
        return NULL;
    return reply.len > 0 ? json_parse_object(buffer_bytes(&reply), err) : json_object();
}
