"""What a client that has missed a cell's messages can ask for, and what a kernel explains."""


def ask(channels, kind, **content):
    return channels.request(f"cellblock_{kind}_request", content, channel="control").content


def test_a_newcomer_reads_a_cell_and_answers_its_prompt(gateway, kernel):
    code = "print('x' * 700_000); print(input('Name: '))"
    kernel.channels.submit(code, allow_stdin=True)
    request = kernel.channels.receive("input_request")["parent_header"]

    newcomer = kernel.connect()
    (cell,) = ask(newcomer, "cells")["cells"]
    assert (cell["code"], cell["is_finished"]) == (code, False)
    headers = [request, {"session": "s", "msg_id": "never sent"}]
    assert ask(newcomer, "find", requests=headers)["keys"] == [cell["key"], None]
    prompt = ask(newcomer, "outputs", key=cell["key"], after=0)["prompt"]
    assert prompt["content"]["prompt"] == "Name: "

    newcomer.send("input_reply", {"value": "Ada"}, channel="stdin", parent=prompt)
    page, text = {"after": 0, "has_more": True}, ""
    while page["has_more"] or not page["is_finished"]:
        page = ask(newcomer, "outputs", key=cell["key"], after=page["after"])
        text += "".join(output["content"]["text"] for output in page["outputs"])
    assert text == "x" * 700_000 + "\nAda\n"
    assert (page["execution_count"], "prompt" in page) == (1, False)

    with gateway.start_kernel() as other:
        for content in [{"key": cell["key"], "after": 0}, {"key": "1"}]:
            assert ask(other.channels, "outputs", **content)["status"] == "error"
        assert ask(other.channels, "find", requests=7)["status"] == "error"


def test_a_file_that_lies_beside_the_notebook_is_explained(gateway, kernel):
    def last_line(kernel, path):
        return kernel.execute(f"open({path!r})").of_type("error")[0].content["traceback"][-1]

    with gateway.start_kernel(env={"KERNEL_WORKING_DIR": "/srv/my work"}) as unshared:
        for path in ["a.csv", "/srv/my work/a.csv"]:
            assert "`cellblock lab '/srv/my work'`" in last_line(unshared, path)
        assert "cellblock" not in last_line(unshared, "/etc/a.csv")
    assert "cellblock" not in last_line(kernel, "a.csv")
