"""Starts wait their turn, and each token has its share of the turns."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from support import Http, wait_for
from support.v1 import Session

TOKENS = [{"name": name, "token": f"the-token-of-{name}"} for name in ("ada", "bob")]


def ask_without_waiting(stack, client, count):
    """For kernels that never answer, and so keep their places."""
    for _ in range(count):
        connection = stack.enter_context(closing(client.connection()))
        connection.request("POST", "/v1/sessions", json.dumps({"kernel": "mute"}), client.headers())
    wait_for(lambda: len(client.get("/v1/sessions").json["sessions"]) == count, "the sessions")


@pytest.mark.parametrize(("count", "config"), [(100, {}), (4, {"max_waiting": 2})])
def test_a_token_that_fills_the_queue_holds_up_no_other(scratch, serve, count, config):
    scratch.kernelspec("mute", ["/bin/sleep", "600"])
    gateway = serve(config={"tokens": TOKENS, "max_starting": 2, "start_timeout_s": 600} | config)
    ada, bob = (Http(gateway.url, entry["token"]) for entry in TOKENS)

    with ExitStack() as stack:
        ask_without_waiting(stack, ada, count)
        wait_for(lambda: len(gateway.process.family("sleep")) == 2)
        if config:
            assert "max_waiting" in ada.post("/v1/sessions", {}).expect(503).json["message"]

        assert Session.create(bob).value("6 * 7") == 42
        assert len(gateway.process.family("sleep")) == 2


@pytest.mark.parametrize("count", [5, pytest.param(100, marks=pytest.mark.long)])
def test_a_crowd_is_served_in_turn_up_to_max_sessions(serve, count):
    gateway = serve(config={"max_starting": 1, "max_sessions": count})

    with ThreadPoolExecutor(count + 1) as pool:
        answers = list(pool.map(lambda _: gateway.post("/v1/sessions", {}), range(count + 1)))

    (refusal,) = (answer for answer in answers if answer.status != 201)
    assert "max_sessions" in refusal.expect(503).json["message"]
    answers.remove(refusal)
    assert [Session(gateway, answer.json["id"]).value("1") for answer in answers] == [1] * count
