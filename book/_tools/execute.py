"""Make book/NAME.ipynb from book/NAME.md and run it. The same text gives the same file."""

import base64
import io
import subprocess
import sys
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from PIL import Image
from traitlets.config import Config

FOLDED_TAGS = {"remove-input", "hide-input", "hide-cell"}
# With these, saving a chapter in JupyterLab writes the same text as we do, byte for byte.
METADATA = {
    "jupytext": {
        "cell_metadata_filter": "tags,mystnb,-all",
        "default_lexer": "ipython3",
        "formats": "ipynb,md:myst",
        "notebook_metadata_filter": "-jupytext.text_representation.jupytext_version",
    },
    "kernelspec": {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"},
}


def read_chapter(source: Path) -> nbformat.NotebookNode:
    """Read the text as a notebook, with its code formatted by ruff and with stable ids."""
    notebook = jupytext.read(source)
    ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", f"{source.stem}.ipynb"]
    output = subprocess.check_output(ruff, input=nbformat.writes(notebook), encoding="utf-8")
    formatted = nbformat.reads(output, 4).cells
    for index, cell in enumerate(notebook.cells):
        cell.id, cell.source = f"cell-{index}", formatted[index].source
    notebook.metadata = nbformat.from_dict(METADATA)
    return notebook


def fold(cell: nbformat.NotebookNode) -> None:
    """Have JupyterLab fold what the book folds, and the answers of solutions too."""
    tags = set(cell.metadata.get("tags", []))
    if FOLDED_TAGS & tags:
        cell.metadata["jupyter"] = {"source_hidden": True}
    if "hide-cell" in tags and cell.outputs:
        cell.metadata["collapsed"] = cell.metadata["jupyter"]["outputs_hidden"] = True


def shrink(png: str) -> str:
    """Store a base64 picture with a palette, at about a third of the size."""
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    packed = io.BytesIO()
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(packed, "PNG", optimize=True)
    return base64.b64encode(packed.getvalue()).decode()


def execute(source: Path) -> None:
    """Write the executed notebook beside its text, unless a cell fails."""
    notebook = read_chapter(source)
    jupytext.write(notebook, source, fmt="md:myst")
    config = Config(KernelManager={"transport_encryption": "auto"})
    client = NotebookClient(notebook, config=config, record_timing=False, coalesce_streams=True)
    client.execute(cwd=source.parent)
    notebook.metadata.language_info.pop("version")
    for cell in notebook.cells:
        fold(cell)
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                output.data["image/png"] = shrink(output.data["image/png"])
    nbformat.write(notebook, source.with_suffix(".ipynb"))
    source.touch()  # JupyterLab refuses to open a notebook that is newer than its text


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(f"Running {argument}", flush=True)
        try:
            execute(Path(argument))
        except CellExecutionError as error:
            sys.exit(str(error))
