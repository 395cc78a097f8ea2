"""Runs a notebook on a cellblock gateway, and saves it with its outputs.

export JUPYTER_GATEWAY_URL=http://127.0.0.1:9888 JUPYTER_GATEWAY_AUTH_TOKEN=...
python run_notebook.py in.ipynb out.ipynb
"""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from cellblock.jupyter import KernelManager

source, target = map(Path, sys.argv[1:])
notebook = nbformat.read(source, as_version=4)
NotebookClient(notebook, kernel_manager_class=KernelManager).execute(cwd=source.parent)
nbformat.write(notebook, target)
