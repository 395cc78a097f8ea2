"""A visit to a Python kernel's debugger."""


def stop_at_a_breakpoint(client):
    code = "x = 6\nx *= 7\nx"

    def debug(command, **arguments):
        content = {"type": "request", "seq": 1, "command": command, "arguments": arguments}
        reply = client.request("debug_request", content, channel="control").content
        assert reply["success"], reply
        return reply.get("body")

    debug("initialize", clientID="test", adapterID="python", linesStartAt1=True, pathFormat="path")
    debug("attach")
    source = {"path": debug("dumpCell", code=code)["sourcePath"]}
    debug("setBreakpoints", source=source, breakpoints=[{"line": 2}])
    debug("configurationDone")
    cell = client.submit(code)
    stop = client.receive("debug_event", where=lambda event: event.content["event"] == "stopped")
    thread = stop.content["body"]["threadId"]
    assert debug("stackTrace", threadId=thread)["stackFrames"][0]["line"] == 2
    debug("continue", threadId=thread)
    assert client.collect(cell).result == "42"
    debug("disconnect", restart=False, terminateDebuggee=False)
