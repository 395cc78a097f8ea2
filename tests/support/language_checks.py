"""The checks that every language's kernel passes."""

from dataclasses import dataclass

from .host import wait_for


@dataclass
class Language:
    assign: str = "answer_value = 42"
    show: str = "print(answer_value)"
    html: str = "from IPython.display import HTML, display; display(HTML('<b>bold</b>'))"
    fail: str = "raise ValueError('no good')"
    spin: str = "import time\nwhile True: time.sleep(0.01)"
    ask: str | None = "print(input('name?'))"
    prefix: str | None = "answer_v"
    lists_variables: bool = True
    ends_on_interrupt: bool = False


def check_life(notebook, language):
    first = notebook.run(language.assign)["execution_count"]

    if language.prefix:
        matches = notebook.post("complete", code=language.prefix).expect(200).json["matches"]
        assert any("answer_value" in match for match in matches)
    if language.lists_variables:
        assert notebook.variables()["answer_value"]["preview"] == "42"
    else:
        refusal = notebook.gateway.get(f"{notebook.path}/variables").expect(400)
        assert "only for Python and R" in refusal.json["message"]

    shown = notebook.run(language.show)
    assert (shown["stdout"], shown["execution_count"]) == ("42\n", first + 1)

    outputs = notebook.run(language.html)["outputs"]
    assert "<b>bold</b>" in [output.get("data", {}).get("text/html") for output in outputs]

    failed = notebook.execute(language.fail)
    assert failed["status"] == "error"
    assert "no good" in failed["text"]

    # Taking turns shows that an unanswered prompt leaves no answer behind for the next.
    for name in ("Ada", "Bo", "Cy") if language.ask else ():
        if not language.ends_on_interrupt:  # which is how a prompt is left unanswered
            unanswered = notebook.execute(language.ask)
            assert (unanswered["status"], unanswered["state_lost"]) == ("error", False)
            assert 'more input than "inputs"' in unanswered["text"]
        assert notebook.run(language.ask, inputs=[name])["stdout"] == f"{name}\n"

    stopped = notebook.execute(language.spin, timeout_s=0.5)
    assert (stopped["status"], stopped["state_lost"]) == ("timeout", language.ends_on_interrupt)
    if language.ends_on_interrupt:
        notebook.run(language.assign)
    assert notebook.run(language.show)["stdout"] == "42\n"

    notebook.post("interrupt").expect(204)  # with nothing running
    assert notebook.run(language.show)["stdout"] == "42\n"

    notebook.post("restart").expect(200)
    assert notebook.execute(language.show)["status"] == "error"


def run_with_stopped_shim(gateway, session, code):
    """`code` makes the file "waiting", waits for "go", writes, and makes "sent"."""
    home = gateway.state_dir / "workspaces" / session.id
    [shim] = gateway.process.family("cellblock-shim")
    running = session.detach(code)
    wait_for((home / "waiting").exists)

    shim.suspend()
    try:
        (home / "go").touch()
        wait_for((home / "sent").exists)
    finally:
        shim.resume()
    return session.finished(running)
