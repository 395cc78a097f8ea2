"""A model that runs the cells in its arguments, and answers with the last one's result."""

import asyncio
import json
import sys

from agents import Model, ModelResponse, Usage, set_tracing_disabled
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)
from recipe import ask

folder, *cells = sys.argv[1:]
seen = []


class Scripted(Model):
    async def get_response(self, *, input, tools, **_):
        [tool] = tools
        results = [item["output"] for item in input if item.get("type") == "function_call_output"]
        seen[:] = [[part.get("text") or part["image_url"] for part in each] for each in results]
        if len(seen) == len(cells):
            text = ResponseOutputText(type="output_text", text=seen[-1][0], annotations=[])
            item = ResponseOutputMessage(
                type="message", id="end", role="assistant", status="completed", content=[text]
            )
        else:
            arguments = json.dumps({"code": cells[len(seen)]})
            item = ResponseFunctionToolCall(
                type="function_call", call_id=str(len(seen)), name=tool.name, arguments=arguments
            )
        return ModelResponse(output=[item], usage=Usage(), response_id=None)

    def stream_response(self, **_):
        raise NotImplementedError


set_tracing_disabled(True)  # or it would report to OpenAI
answer = asyncio.run(ask(Scripted(), "What did the tea earn?", folder, {"price": {"tea": 7}.get}))
print(json.dumps([answer, seen]))
