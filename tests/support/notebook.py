import nbformat
from nbformat.v4 import new_code_cell, new_notebook


def write_notebook(file, *sources, kernel="python3"):
    """Writes a notebook with one code cell for each of `sources`, and returns `file`."""
    metadata = {"kernelspec": {"name": kernel, "display_name": kernel, "language": "python"}}
    file.parent.mkdir(parents=True, exist_ok=True)
    cells = [new_code_cell(source) for source in sources]
    nbformat.write(new_notebook(cells=cells, metadata=metadata), file)
    return file


def notebook_stdout(file):
    """Everything that the saved notebook's cells printed."""
    cells = nbformat.read(file, as_version=4).cells
    outputs = (output for cell in cells for output in cell.get("outputs", []))
    return "".join(output.text for output in outputs if output.get("name") == "stdout")
