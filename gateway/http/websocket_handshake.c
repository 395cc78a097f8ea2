#include "gateway/http/websocket_handshake.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sodium.h>
#include <strings.h>

#include "gateway/http/connection.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"

/* RFC 6455, section 1.3. */
#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define VERSION "13"
#define BASE64 sodium_base64_VARIANT_ORIGINAL

enum {
    KEY_BYTES = 16
};

static bool has_valid_key(const struct http_head *head)
{
    const char *key = http_head_header(head, "Sec-WebSocket-Key");
    unsigned char raw[KEY_BYTES];
    size_t len = 0;

    return http_head_count(head, "Sec-WebSocket-Key") == 1 &&
           sodium_base642bin(raw, sizeof(raw), key, strlen(key), NULL, &len, NULL, BASE64) == 0 &&
           len == KEY_BYTES;
}

static const char *request_fault(const struct http_head *head)
{
    if (strcmp(head->method, "GET") != 0 || head->is_http_1_0)
        return "a WebSocket upgrade must be a GET in HTTP/1.1";
    if (!http_head_lists(head, "Upgrade", "websocket", strncasecmp))
        return "this is a WebSocket endpoint, and the request lacks Upgrade: websocket";
    if (!http_head_lists(head, "Connection", "upgrade", strncasecmp))
        return "this is a WebSocket endpoint, and the request lacks Connection: Upgrade";
    if (head->is_chunked || head->content_length > 0)
        return "a WebSocket upgrade must have no body";
    if (!has_valid_key(head))
        return "Sec-WebSocket-Key must be 16 bytes in base64, given once";
    return NULL;
}

static bool add_accept_header(struct http_request *request)
{
    AUTO_FREE char *text =
        alloc_format("%s" ACCEPT_SUFFIX, http_head_header(&request->head, "Sec-WebSocket-Key"));
    unsigned char digest[SHA_DIGEST_LENGTH];
    char encoded[sodium_base64_ENCODED_LEN(SHA_DIGEST_LENGTH, BASE64)];

    if (EVP_Digest(text, strlen(text), digest, NULL, EVP_sha1(), NULL) != 1)
        return false;
    sodium_bin2base64(encoded, sizeof(encoded), digest, sizeof(digest), BASE64);
    http_response_header(request, "Sec-WebSocket-Accept", encoded);
    return true;
}

bool websocket_handshake_offers(const struct http_request *request, const char *protocol)
{
    return protocol && http_head_lists(&request->head, "Sec-WebSocket-Protocol", protocol, strncmp);
}

struct socket *websocket_handshake(struct http_request *request, const char *protocol)
{
    const char *fault = request_fault(&request->head);
    const char *version = http_head_header(&request->head, "Sec-WebSocket-Version");

    if (!request->connection)
        return NULL;
    if (fault) {
        http_respond_problem(request, 400, "invalid_upgrade", "%s", fault);
        return NULL;
    }
    if (!version || strcmp(version, VERSION) != 0) {
        http_response_header(request, "Sec-WebSocket-Version", VERSION);
        http_respond_problem(request, 426, "invalid_upgrade",
                             "Sec-WebSocket-Version must be " VERSION);
        return NULL;
    }
    if (!add_accept_header(request)) {
        http_respond_problem(request, 500, "internal_error", "OpenSSL offers no SHA-1");
        return NULL;
    }
    http_response_header(request, "Upgrade", "websocket");
    http_response_header(request, "Connection", "Upgrade");
    if (protocol)
        http_response_header(request, "Sec-WebSocket-Protocol", protocol);
    return http_connection_upgrade(request);
}
