"""Metrics and logs."""

import json
import re

import psutil
from prometheus_client.parser import text_string_to_metric_families

from support import ROOT, Http, wait_for
from support.v1 import Session

SCRAPER = "scraper-" + "s" * 32
ALICE = "alice-" + "a" * 32
TOKENS = [
    {"name": "scraper", "token": SCRAPER, "metrics_only": True},
    {"name": "alice", "token": ALICE},
]


def families(client):
    reply = client.get("/metrics").expect(200)
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    return list(text_string_to_metric_families(reply.body.decode()))


def scrape(client):
    samples = [sample for family in families(client) for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert len(values) == len(samples)
    return values


def test_metrics_count_what_happened_and_a_scraper_can_do_nothing_else(serve):
    gateway = serve(config={"tokens": TOKENS})
    scraper = Http(gateway.url, SCRAPER)
    Http(gateway.url).get("/metrics").expect(401)
    Http(gateway.url, ALICE).get("/metrics").expect(403)
    scraper.post("/v1/sessions", {}).expect(403)
    scraper.get("/api/kernels").expect(403)
    scraper.get("/v2/sandboxes", headers={"X-API-Key": SCRAPER}).expect(401)

    session = Session.create(gateway, limits={"memory_mb": 700})
    for code in ("1", "import time; time.sleep(0.03)", "1 / 0", "import os; os._exit(3)"):
        session.execute(code)
    wait_for(lambda: session.model["state"] == "idle")

    values = scrape(scraper)
    expected = {
        ("cellblock_ready",): 1,
        ("cellblock_sessions",): 1,
        ("cellblock_sessions_started_total",): 1,
        ("cellblock_sessions_memory_limit_bytes",): 700 << 20,
        ("cellblock_kernels", "idle"): 1,
        ("cellblock_kernel_deaths_total", "exit"): 1,
        ("cellblock_executions_total", "ok"): 2,
        ("cellblock_executions_total", "error"): 1,
        ("cellblock_executions_total", "died"): 1,
        ("cellblock_http_responses_total", "4xx"): 5,
    }
    assert {key: values[key] for key in expected} == expected

    name = "cellblock_execution_duration_seconds"
    buckets = [value for key, value in values.items() if key[0] == f"{name}_bucket"]
    assert buckets == sorted(buckets)
    assert values[f"{name}_bucket", "0.025"] < buckets[-1] == values[f"{name}_count",]
    process = psutil.Process(gateway.process.pid)
    assert 0.5 < values["process_resident_memory_bytes",] / process.memory_info().rss < 2
    assert 0.5 < values["process_open_fds",] / process.num_fds() < 2


def test_the_manual_lists_the_metrics_that_there_are(gateway):
    manual = (ROOT / "docs/operations.md").read_text()
    found = families(gateway)
    assert all(family.documentation and family.type != "unknown" for family in found)
    names = {family.name + ("_total" if family.type == "counter" else "") for family in found}
    assert names == set(re.findall(r"`((?:cellblock|process)_\w+)`", manual))


def test_json_logs_carry_the_session_s_id_and_keep_a_client_s_text_in_one_line(serve):
    gateway = serve("--log-format", "json", config={"log_level": "debug"})
    with Session.create(gateway) as session:
        gateway.get('/a"b\\c').expect(404)
    lines = [json.loads(line) for line in gateway.log.splitlines()]
    assert all(line.keys() - {"session"} == {"time", "level", "message"} for line in lines)
    assert ("debug", 'GET /a"b\\c') in [(line["level"], line["message"]) for line in lines]
    own = [line["message"] for line in lines if line.get("session") == session.id]
    assert "ending: a client deleted it" in own

    assert " info reloaded the config\n" not in gateway.reload({})
    seen = len(gateway.log)
    gateway.get("/healthz").expect(200)
    assert "/healthz" not in gateway.log[seen:]
