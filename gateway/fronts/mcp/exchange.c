#include "gateway/fronts/mcp/exchange.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/members.h"
#include "protocol/base/timer.h"

enum {
    PULSE_MS = 250,
    /* Progress is sent this often even without news, for clients that renew a time-out on it. */
    HEARTBEAT_MS = 5000,
};

static void send_progress(struct exchange *exchange, struct bytes news)
{
    AUTO_BUFFER struct buffer message = {0};

    exchange->told_count++;
    MEMBERS_WRITE(
        &message, MEMBER_TEXT("jsonrpc", "2.0"), MEMBER_TEXT("method", "notifications/progress"),
        MEMBER_OBJECT(
            "params", MEMBER_RAW("progressToken", buffer_bytes(&exchange->progress_token)),
            MEMBER_INT("progress", exchange->told_count), MEMBER_STRING("message", news)));
    exchange->told_ms = clock_now_ms();
    exchange->outlet->notify(exchange->context, buffer_bytes(&message));
}

static void on_pulse(void *context)
{
    struct exchange *exchange = context;
    AUTO_BUFFER struct buffer news = {0};
    int64_t now_ms = clock_now_ms();

    if (exchange->class->describe)
        exchange->class->describe(exchange->work, &news);
    if (news.len == 0 && now_ms - exchange->told_ms >= HEARTBEAT_MS)
        buffer_format(&news, "Still working after %" PRId64 " s",
                      (now_ms - exchange->began_ms) / 1000);
    if (news.len > 0)
        send_progress(exchange, buffer_bytes(&news));
    timer_start(exchange->pulse, PULSE_MS);
}

static void on_expiry(void *context)
{
    struct exchange *exchange = context;

    exchange->class->expire(exchange->work);
}

struct exchange *exchange_new(struct mcp *mcp, const struct mcp_client *client,
                              const struct rpc_message *request, const struct outlet *outlet,
                              void *context)
{
    struct exchange *exchange = alloc_zeroed(sizeof(*exchange));

    exchange->mcp = mcp;
    exchange->caller = owner_retain(client->caller);
    exchange->revision = client->revision;
    exchange->scope = alloc_string(client->scope);
    exchange->outlet = outlet;
    exchange->context = context;
    exchange->patience = timer_new(mcp->loop, on_expiry, exchange);
    exchange->pulse = timer_new(mcp->loop, on_pulse, exchange);
    exchange->began_ms = exchange->told_ms = clock_now_ms();
    buffer_append(&exchange->id, request->id);
    buffer_append(&exchange->progress_token, request->progress_token);
    LIST_INSERT_HEAD(&mcp->exchanges, exchange, entry);
    return exchange;
}

struct exchange *exchange_find(const struct mcp *mcp, const struct mcp_client *client,
                               struct bytes id)
{
    struct exchange *exchange;

    LIST_FOREACH (exchange, &mcp->exchanges, entry) {
        if (exchange->caller == client->caller && strcmp(exchange->scope, client->scope) == 0 &&
            bytes_equal(buffer_bytes(&exchange->id), id))
            break;
    }
    return exchange;
}

size_t exchange_count(const struct mcp *mcp, const struct owner *caller)
{
    const struct exchange *exchange;
    size_t count = 0;

    LIST_FOREACH (exchange, &mcp->exchanges, entry)
        count += exchange->caller == caller;
    return count;
}

static void end_work(struct exchange *exchange)
{
    timer_stop(exchange->patience);
    if (exchange->work)
        exchange->class->clear(exchange->work);
    free(TAKE(exchange->work));
}

void *exchange_begin_work(struct exchange *exchange, const struct work_class *class, size_t size)
{
    end_work(exchange);
    exchange->class = class;
    exchange->work = alloc_zeroed(size);
    if (exchange->progress_token.len > 0 && exchange->outlet)
        timer_start(exchange->pulse, PULSE_MS);
    return exchange->work;
}

void exchange_limit_wait(struct exchange *exchange, double wait_s)
{
    timer_start(exchange->patience, (int64_t)ceil(wait_s * 1000));
}

static void finish(struct exchange *exchange, enum rpc_code code, struct bytes response)
{
    const struct outlet *outlet = exchange->outlet;
    void *context = exchange->context;

    LIST_REMOVE(exchange, entry);
    end_work(exchange);
    answer_clear(&exchange->answer);
    timer_free(exchange->patience);
    timer_free(exchange->pulse);
    buffer_clear(&exchange->id);
    buffer_clear(&exchange->progress_token);
    owner_release(exchange->caller);
    free(exchange->scope);
    free(exchange);
    if (outlet)
        outlet->finish(context, code, response);
}

void exchange_respond(struct exchange *exchange, struct buffer *result)
{
    AUTO_BUFFER struct buffer response = {0};

    if (revision_is_stateless(exchange->revision)) {
        MEMBERS_ADD(result, MEMBER_TEXT("resultType", "complete"),
                    MEMBER_OBJECT("_meta", MEMBER_OBJECT("io.modelcontextprotocol/serverInfo",
                                                         MCP_SERVER_INFO)));
    }
    buffer_add(result, "}");
    MEMBERS_WRITE(&response, MEMBER_TEXT("jsonrpc", "2.0"),
                  MEMBER_RAW("id", buffer_bytes(&exchange->id)),
                  MEMBER_RAW("result", buffer_bytes(result)));
    finish(exchange, RPC_OK, buffer_bytes(&response));
}

void exchange_respond_cacheable(struct exchange *exchange, struct buffer *result,
                                enum caching caching)
{
    if (revision_is_stateless(exchange->revision)) {
        MEMBERS_ADD(result, MEMBER_INT("ttlMs", caching == CACHE_FOR_ALL ? 3600000 : 0),
                    MEMBER_TEXT("cacheScope", caching == CACHE_FOR_ALL ? "public" : "private"));
    }
    exchange_respond(exchange, result);
}

void exchange_refuse(struct exchange *exchange, const struct rpc_fault *fault)
{
    AUTO_BUFFER struct buffer response = {0};

    rpc_write_fault(&response, buffer_bytes(&exchange->id), fault);
    finish(exchange, fault->code, buffer_bytes(&response));
}

void exchange_cancel(struct exchange *exchange)
{
    if (exchange->work && exchange->class->cancel)
        exchange->class->cancel(exchange->work);
    finish(exchange, RPC_OK, BYTES(""));
}

void exchange_abandon(struct exchange *exchange)
{
    exchange->outlet = NULL;
    timer_stop(exchange->pulse);
}
