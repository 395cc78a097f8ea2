"""Host functions and links to files, through a node that does not own the session."""

from urllib.parse import urlsplit

from support.http import Http


def test_a_call_is_answered_and_a_file_fetched_through_any_node(cluster, far):
    other = Http(f"http://{cluster['c'].host}", cluster["c"].token)
    body = {"code": "open('a', 'w').write(f())", "functions": {"f": {}}, "mode": "stream"}
    with far.events("POST", "/execute", body) as events:
        for event in events:
            if event.name == "call":
                other.post(event.data["url"], {"result": "text"}).expect(204)
    assert event.data["status"] == "ok"

    url = urlsplit(far.post("/downloads", {"path": "a"}).expect(201).json["url"])
    assert url.netloc == cluster["a"].host
    reply = other.get(f"{url.path}?{url.query}", headers={"Authorization": None})
    assert reply.expect(200).body == b"text"
