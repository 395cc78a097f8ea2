"""docs/recipes.md, in each framework's own environment. `make test-recipes` runs these."""

import json
import re
import sys
from pathlib import Path

import pytest

from support import ROOT, Gateway, Scratch
from support.jupyter_server import WITH_CLIENT_PACKAGE

CELLS = [
    "import pandas as pd; sales = pd.read_csv('data/sales.csv')",
    "sales['unit'].sum()",
    "sales.plot();",
    "int(sales['units'].sum()) * price('tea')",
]


@pytest.mark.parametrize(
    ("name", "heading"), [("openai-agents", "OpenAI Agents SDK"), ("langchain", "LangChain")]
)
def test_an_agent_reads_results_errors_and_plots(name, heading):
    page = (ROOT / "docs/recipes.md").read_text()
    [recipe] = re.findall(rf"## {heading}\n\n```python\n(.*?)```", page, re.DOTALL)
    model = Path(__file__).with_name(f"scripted_{name.replace('-', '_')}.py").read_text()

    with Scratch() as scratch, Gateway(scratch) as gateway:
        folder = scratch.write("in/sales.csv", "item,units\ntea,2\ntea,4\n").parent
        scratch.write("recipe.py", recipe)
        env = {"CELLBLOCK_URL": gateway.url, "CELLBLOCK_TOKEN": gateway.token} | WITH_CLIENT_PACKAGE
        argv = [Path(sys.prefix).parent / name / "bin/python", "-c", model, folder, *CELLS]
        printed = scratch.run(*argv, cwd=folder.parent, env=env, timeout=170).stdout
        assert gateway.get("/v1/sessions").json["sessions"] == []

    answer, (loaded, failed, plotted, _) = json.loads(printed)
    assert (answer, loaded) == ("42", ["ok"])
    assert "KeyError: 'unit'" in failed[0]
    assert plotted[1].startswith("data:image/png;base64,iVBORw0KGgo")
