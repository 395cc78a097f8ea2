import json
from pathlib import Path

from .host import KERNEL_ENV

IPYKERNEL = [str(KERNEL_ENV / "bin/python"), "-m", "ipykernel_launcher", "-f", "{connection_file}"]


def write_kernelspec(jupyter_path, name, argv=IPYKERNEL, files=None, **fields):
    """Writes `jupyter_path`/kernels/`name`, and returns that directory.

    `fields` join kernel.json. `files` maps the names of resources to their text or bytes.
    """
    directory = Path(jupyter_path) / "kernels" / name
    directory.mkdir(parents=True, exist_ok=True)
    spec = {"argv": [str(word) for word in argv], "display_name": name, "language": "python"}
    (directory / "kernel.json").write_text(json.dumps(spec | fields))
    for file, data in (files or {}).items():
        (directory / file).write_bytes(data.encode() if isinstance(data, str) else data)
    return directory
