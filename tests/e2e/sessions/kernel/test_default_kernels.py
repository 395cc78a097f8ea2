"""What a gateway offers with no configuration, and what a profile can narrow that to."""

import json

import pytest

from support.e2b import Sandbox
from support.mcp import agent_over_http
from support.v1 import Session

ANALYSIS = """
import http.server, subprocess, sys, threading
import jinja2, openpyxl, pandas, plotly.express, polars, pyarrow.parquet, requests, scipy.stats
import seaborn, sklearn.linear_model, statsmodels.formula.api

polars.DataFrame({"x": [0, 1, 2, 3], "y": [1, 3, 5, 7]}).write_parquet("a.parquet")
pyarrow.parquet.read_table("a.parquet").to_pandas().to_excel("a.xlsx", index=False)
frame = pandas.read_excel("a.xlsx")
slopes = [
    scipy.stats.linregress(frame.x, frame.y).slope,
    sklearn.linear_model.LinearRegression().fit(frame[["x"]], frame.y).coef_[0],
    statsmodels.formula.api.ols("y ~ x", frame).fit().params["x"],
]
print(jinja2.Template("{{ all | map('round', 6) | join(' ') }}").render(all=map(float, slopes)))
print(openpyxl.load_workbook("a.xlsx").active["B5"].value)

server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.handle_request).start()
print(requests.get(f"http://127.0.0.1:{server.server_port}/a.parquet").content[:4].decode())

open("test_a.py", "w").write("def test_one(): assert 1")
for command in ("pytest -q test_a.py", "pip show polars"):
    said = subprocess.check_output([sys.executable, "-m", *command.split()], text=True)
    print("1 passed" in said or "Name: polars" in said)

plotly.express.line(frame, x="x", y="y").show()
seaborn.scatterplot(frame, x="x", y="y");
"""


def test_the_default_kernel_does_an_analysis(gateway):
    with Session.create(gateway) as session:
        execution = session.execute(ANALYSIS)
        assert execution["stdout"] == "2.0 2.0 2.0\n7\nPAR1\nTrue\nTrue\n", execution["text"]
        shown = {kind for each in execution["outputs"] for kind in each.get("data", ())}
        assert {"application/vnd.plotly.v1+json", "image/png"} <= shown


def test_e2b_has_javascript_and_bash(gateway):
    with Sandbox.create(gateway) as sandbox:
        for language, code in {"javascript": "console.log('42')", "bash": "echo 42"}.items():
            lines = sandbox.execute(code, language=language)
            assert [line["text"].strip() for line in lines if line["type"] == "stdout"] == ["42"]


def test_a_profile_offers_only_the_kernels_that_it_names(scratch, serve):
    scratch.kernelspec("only")
    scratch.kernelspec("another")
    profiles = {"default": {"kernels": ["absent", "Only", "another"]}, "open": {}}
    gateway = serve(config={"default_kernel": "python3", "profiles": profiles})
    offer = 'profile "default" offers: another, only'

    listing = gateway.get("/v1/kernels").json
    assert [each["name"] for each in listing["kernels"]] == ["only", "another", "sql"]
    assert gateway.get("/v1/kernels?profile=open").json["default"] == "python3"
    assert offer in gateway.post("/v1/sessions", {"kernel": "python3"}).expect(400).json["message"]
    with Session.create(gateway) as session:
        assert session.execute("1")["kernel"] == "only"
        refusal = session.post("/execute", {"code": "true", "kernel": "bash"}).expect(400)
        assert offer in refusal.json["message"]

    listing = gateway.get("/api/kernelspecs").json
    assert (listing["default"], sorted(listing["kernelspecs"])) == ("only", ["another", "only"])
    gateway.get("/kernelspecs/python3/logo-64x64.png").expect(404)
    assert offer in gateway.post("/api/kernels", {"name": "bash"}).expect(404).json["message"]

    with Sandbox.create(gateway) as sandbox:
        assert offer in sandbox.post("/contexts", {"language": "js"}).expect(404).json["message"]
    with agent_over_http(gateway) as agent:
        assert offer in agent.fails("run_code", code="true", kernel="bash")


@pytest.mark.parametrize(("kernels", "said"), [([], "is empty"), (["a/b"], "not a kernelspec's")])
def test_a_profile_names_kernels_properly(scratch, kernels, said):
    config = scratch.write("config.json", json.dumps({"profiles": {"own": {"kernels": kernels}}}))
    assert said in scratch.run(scratch.cellblock, "serve", "--config", config, status=None).log
