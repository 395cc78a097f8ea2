#include "tests/unit/gateway/http/http_routes.h"

#include "gateway/server/router.h"

static struct router *router;

static bool tell_path(const struct call *call, struct error *err)
{
    AUTO_FREE char *text = alloc_format("%s:%s", call->params[0], call->path);

    http_respond(call->request, 200, "text/plain", bytes_of(text));
    return true;
}

static const struct route routes[] = {
    {"GET", "/{id}/files/{path...}", ROUTE_PUBLIC, tell_path, NULL},
    {"POST", "/{id}/files/{path...}", ROUTE_PUBLIC | ROUTE_LARGE_JSON, tell_path, NULL},
    {0},
};

static int set_up(void **state)
{
    static const struct access_options access;

    router = router_new("/base", &access, &(struct error){0});
    router_add(router, routes, NULL);
    start_server((struct http_server_options){.on_request = router_dispatch, .context = router});
    return 0;
}

static int tear_down(void **state)
{
    stop_server(state);
    router_free(router);
    return 0;
}

static void test_a_path_is_zero_or_more_segments(void **state)
{
    CLIENT client = client_connect();

    client_say(&client, GET("/base/7/files") GET("/base/7/files/a%20b//%252F/"));
    client_expect_body(&client, "7:");
    client_expect_body(&client, "7:a b/%2F");
    client_say(&client, GET("/base/7/files/a%2Fb") GET("/base/7"));
    client_expect_problem(&client, 400, "invalid_request", "cannot hold a slash");
    client_expect_problem(&client, 404, "not_found", "no route");
}

static void post(struct client *client, const char *start, const char *piece, size_t count,
                 const char *end)
{
    AUTO_BUFFER struct buffer request = {0};

    buffer_format(&request, POST("/base/7/files/x", "Content-Length: %zu\r\n") "%s",
                  strlen(start) + strlen(piece) * count + strlen(end), start);
    add_repeated(&request, bytes_of(piece), count);
    buffer_add(&request, end);
    client_send(client, buffer_bytes(&request));
}

static void test_large_json_may_hold_much_text_but_not_much_structure(void **state)
{
    CLIENT client = client_connect();

    post(&client, "{\"a\": \"", "\\\"[{},:]", MIB, "\"}");
    client_expect_body(&client, "7:x");
    post(&client, "{\"a\": [\"\\\\\", ", "{},", 512 * KIB, "0]}");
    client_expect_problem(&client, 413, "too_large", "keys and values");
    client_say(&client, POST("/base/7/files", "Content-Length: 16777217\r\n"));
    client_expect_problem(&client, 413, "too_large", "16777216 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_path_is_zero_or_more_segments, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_large_json_may_hold_much_text_but_not_much_structure,
                                        set_up, tear_down),
    };

    return RUN_OVER(OVER_TCP, tests);
}
