"""A model that runs the cells in its arguments, and answers with the last one's result."""

import json
import sys

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from recipe import ask

folder, *cells = sys.argv[1:]
seen = []


def read(block):
    if block["type"] == "text":
        return block["text"]
    return f"data:{block['mime_type']};base64,{block['base64']}"


class Scripted(BaseChatModel):
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **_):
        assert [(tool.name, list(tool.args)) for tool in tools] == [("run_python", ["code"])]
        return self

    def _generate(self, messages, **_):
        seen[:] = [list(map(read, each.content_blocks)) for each in messages if each.type == "tool"]
        if len(seen) == len(cells):
            message = AIMessage(seen[-1][0])
        else:
            call = {"name": "run_python", "args": {"code": cells[len(seen)]}, "id": str(len(seen))}
            message = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=message)])


answer = ask(Scripted(), "What did the tea earn?", folder, {"price": {"tea": 7}.get})
print(json.dumps([answer, seen]))
