"""Streamlit and Vite in a jail, used through a link in a real browser: `make test-previews`."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from support import wait_for
from support.v1 import Session

ENVS = Path(sys.prefix).parent.resolve()

STREAMLIT = """
import streamlit as st
st.title("First")
st.write(f"Hello, {st.text_input('Name')}!")
if file := st.file_uploader("File"):
    st.write(f"{len(file.read())} bytes")
"""
VITE = {
    "index.html": '<h1></h1><input><script type="module" src="/main.js"></script>',
    "main.js": """
        import "./style.css";
        import note from "./note.txt?raw";
        document.querySelector("h1").textContent = `First ${note}`;
        import.meta.hot.accept();
    """,
    "style.css": "h1 { color: rgb(1, 1, 1) }",
    "note.txt": "note",
}

pytestmark = pytest.mark.timeout(300)


@pytest.fixture
def use(node, browser):
    def run(name, session, files, command, port):
        for path, text in files.items():
            session.gateway.request("PUT", f"{session.path}/files/{path}", body=text).expect(201)
        session.post("/commands", {"command": command, "mode": "detach"}).expect(202)
        wait_for(lambda: {"port": port} in session.get("/ports").json["ports"])
        node(
            "apps.cjs",
            APP=name,
            BROWSER=browser,
            FILES=json.dumps(files),
            LINK=session.post("/previews", {"port": port}).expect(201).json["url"],
            SESSION_URL=session.gateway.url + session.path,
            TOKEN=session.gateway.token,
        )

    return run


def test_streamlit(serve, use):
    gateway = serve(env={"JUPYTER_PATH": ENVS / "apps/share/jupyter"})
    command = (
        "streamlit run app.py --server.headless true --server.runOnSave true"
        " --browser.gatherUsageStats false --browser.serverAddress localhost"
    )
    use("streamlit", Session.create(gateway), {"app.py": STREAMLIT}, command, 8501)


def test_vite(serve, use):
    node = Path(shutil.which("node")).resolve()
    gateway = serve("--mount", f"{ENVS}/vite:/vite:ro", "--mount", f"{node.parents[1]}:/node:ro")
    command = f"/node/bin/{node.name} /vite/node_modules/vite/bin/vite.js"
    use("vite", Session.create(gateway), VITE, command, 5173)
