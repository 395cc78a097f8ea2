"""Runs three_languages.ipynb, whose cells are Python, R and TypeScript, in one session.

python three_languages.py out.ipynb
"""

import sys
from pathlib import Path

from cellblock import Client

with Client().create_session() as session:
    session.notebook.replace(Path(__file__).with_suffix(".ipynb").read_bytes())
    executions = session.notebook.run()
    Path(sys.argv[1]).write_bytes(session.notebook.export())

for execution in executions:
    print(f"[{execution.kernel}] {execution.check().text.strip()}")
