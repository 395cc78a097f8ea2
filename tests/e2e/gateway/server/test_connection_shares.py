"""Neither one token nor strangers can keep another token from the gateway."""

from support import Http
from support.crowd import holding, loitering

LIMIT = 12
TOKENS = {"greedy": "greedy-token-0123456789", "modest": "modest-token-0123456789"}


def test_each_token_gets_its_share_of_the_connections(serve):
    tokens = [{"name": name, "token": token} for name, token in TOKENS.items()]
    gateway = serve(config={"max_connections": LIMIT, "tokens": tokens})
    greedy, modest = (Http(gateway.url, token) for token in TOKENS.values())

    with holding(greedy, LIMIT + 3) as taken, loitering(gateway, 400):
        assert taken == [200] * LIMIT + [503] * 3
        refusal = greedy.get("/api/kernels").expect(503)
        assert refusal.json["reason"] == "too_many_connections"
        assert refusal.headers["Retry-After"] == "1"
        Http(gateway.url).get("/healthz").expect(200)

        with holding(modest, LIMIT) as given:
            assert given == [200] * (LIMIT // 2) + [503] * (LIMIT // 2)
            gateway.get("/api/kernels").expect(200)
