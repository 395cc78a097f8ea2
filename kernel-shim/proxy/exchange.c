#include "kernel-shim/proxy/exchange.h"

#include <assert.h>
#include <strings.h>

enum {
    PORT_HTTP = 80,
    PORT_HTTPS = 443,
};

static uint16_t usual_port(const struct proxy_exchange *exchange)
{
    return exchange->plan.has_tls ? PORT_HTTPS : PORT_HTTP;
}

/* A server that has many sites chooses by this header, so another name in it would take the secret
 * to another site. */
static bool check_site(const struct proxy_exchange *exchange, struct error *err)
{
    const struct proxy_head *head = &exchange->request.head;
    const struct egress_target *target = &exchange->plan.target;
    struct bytes path = buffer_bytes(&head->start);
    struct egress_target named = *target;
    struct bytes host;
    size_t count = proxy_head_find(head, "Host", &host);

    if (head->parser.method == HTTP_CONNECT || !bytes_starts_with(path, "/") ||
        strchr(path.data, '\t'))
        return error_set(err, ERROR_INVALID, "expected a path that begins with /");
    if (count > 1 ||
        (count == 1 && !egress_target_parse(bytes_trim(host), target->port, &named, err)) ||
        strcmp(named.host.text, target->host.text) != 0 || named.port != target->port)
        return error_set(err, ERROR_FORBIDDEN, "the Host header must name %s:%u", target->host.text,
                         target->port);
    return true;
}

/* Asks for the response in a form in which a secret can be found. */
static void ask_for_plain_text(struct proxy_exchange *exchange, struct buffer *added)
{
    struct proxy_head *head = &exchange->request.head;
    struct proxy_asked *asked = &exchange->response.asked;
    struct bytes range = BYTES("");
    size_t ranges = proxy_head_find(head, "Range", &range);

    proxy_head_remove(head, "Accept-Encoding");
    buffer_add(added, "Accept-Encoding: identity\r\n");
    asked->has_range =
        ranges == 1 && proxy_range_parse(range.data, exchange->mask.reach, &asked->range);
    if (asked->has_range)
        proxy_range_write(&asked->range, added);
    if (ranges > 1 || strcasestr(range.data, "bytes"))
        proxy_head_remove(head, "Range");
}

static void plan_connection(struct proxy_exchange *exchange, struct buffer *added)
{
    struct proxy_head *head = &exchange->request.head;
    struct proxy_asked *asked = &exchange->response.asked;
    struct bytes upgrade = BYTES("");

    proxy_head_find(head, "Upgrade", &upgrade);
    asked->is_head = head->parser.method == HTTP_HEAD;
    asked->is_old = head->parser.http_minor == 0;
    asked->keeps_alive = !asked->is_old && llhttp_should_keep_alive(&head->parser);
    asked->is_websocket = strcasecmp(upgrade.data, "websocket") == 0;
    if (asked->is_websocket)
        buffer_add(added, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    else if (!asked->keeps_alive)
        buffer_add(added, "Connection: close\r\n");
    proxy_head_remove(head, "Sec-WebSocket-Extensions");
}

static void write_authority(const struct proxy_exchange *exchange, struct buffer *out)
{
    const struct egress_target *target = &exchange->plan.target;

    buffer_add(out, target->host.text);
    if (target->port != usual_port(exchange))
        buffer_format(out, ":%u", target->port);
}

static bool write_head(struct proxy_request *request, struct error *err)
{
    static_assert(offsetof(struct proxy_exchange, request) == 0, "it leads to the exchange");
    struct proxy_exchange *exchange = (struct proxy_exchange *)request;
    struct proxy_head *head = &request->head;
    struct buffer *out = request->out;
    AUTO_BUFFER struct buffer added = {0};

    if (!check_site(exchange, err))
        return false;
    plan_connection(exchange, &added);
    if (exchange->mask.forms.count > 0)
        ask_for_plain_text(exchange, &added);
    if (!proxy_credentials_insert(&exchange->credentials, head, &added, err))
        return false;

    buffer_format(out, "%s ", llhttp_method_name(head->parser.method));
    if (exchange->plan.is_to_proxy) {
        buffer_add(out, "http://");
        write_authority(exchange, out);
    }
    buffer_format(out, "%s HTTP/1.%d\r\nHost: ", head->start.data, head->parser.http_minor);
    write_authority(exchange, out);
    buffer_add(out, "\r\n");
    proxy_head_write_fields(head, out);
    if (exchange->plan.proxy_login)
        buffer_format(out, "Proxy-Authorization: %s\r\n", exchange->plan.proxy_login);
    buffer_format(out, "%s\r\n", buffer_bytes(&added).data);
    return true;
}

static void begin_pair(struct proxy_exchange *exchange)
{
    proxy_request_init(&exchange->request);
    exchange->request.write_head = write_head;
    proxy_masked_response_init(&exchange->response, &exchange->mask);
}

static void clear_pair(struct proxy_exchange *exchange)
{
    proxy_request_clear(&exchange->request);
    proxy_masked_response_clear(&exchange->response);
}

void proxy_exchange_init(struct proxy_exchange *exchange, const struct proxy_exchange_plan *plan)
{
    *exchange = (struct proxy_exchange){
        .plan = *plan,
        .credentials = {plan->secrets, plan->target, plan->has_tls || plan->is_loopback, {0}}};
    proxy_credentials_mask(&exchange->credentials, &exchange->mask);

    /* A proxy's error page may quote the request. */
    if (plan->proxy_login)
        proxy_mask_add_header(&exchange->mask, plan->proxy_login);
    begin_pair(exchange);
}

void proxy_exchange_clear(struct proxy_exchange *exchange)
{
    clear_pair(exchange);
    string_list_clear(&exchange->credentials.sent);
    proxy_mask_clear(&exchange->mask);
}

bool proxy_exchange_has_asked(const struct proxy_exchange *exchange)
{
    return exchange->request.stage != PROXY_REQUEST_HEAD;
}

bool proxy_exchange_is_answering(const struct proxy_exchange *exchange)
{
    return exchange->response.stage != PROXY_MASKED_HEAD;
}

bool proxy_exchange_ask(struct proxy_exchange *exchange, struct bytes *input, struct buffer *out,
                        struct error *err)
{
    if (exchange->is_over)
        return true;
    if (exchange->response.stage == PROXY_MASKED_FRAMES)
        exchange->request.stage = PROXY_REQUEST_TUNNEL;
    return proxy_request_take(&exchange->request, input, out, err);
}

bool proxy_exchange_answer(struct proxy_exchange *exchange, struct bytes *input, struct buffer *out,
                           struct error *err)
{
    struct proxy_masked_response *response = &exchange->response;

    /* A host that speaks unasked is about to close, as with a 408. */
    exchange->is_over |= !proxy_exchange_has_asked(exchange) && input->len > 0;
    if (exchange->is_over)
        return true;
    if (!proxy_masked_response_feed(response, input, out, err))
        return false;
    if (response->stage != PROXY_MASKED_DONE)
        return true;
    exchange->completed++;
    exchange->is_over = !response->keeps_alive || exchange->request.stage != PROXY_REQUEST_DONE;
    if (!exchange->is_over) {
        clear_pair(exchange);
        begin_pair(exchange);
    }
    return true;
}
