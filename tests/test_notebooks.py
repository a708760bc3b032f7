"""The stored chapters are whole: in step with their text, run top to bottom, and accessible."""

import re
import shutil
from itertools import pairwise
from pathlib import Path

import jupytext
import nbformat
import pytest

ROOT = Path(__file__).parents[1]
BOOK = ROOT / "book"
CHAPTERS = sorted({path.stem for path in BOOK.iterdir() if path.suffix in (".md", ".ipynb")})


@pytest.fixture(params=CHAPTERS)
def name(request):
    return request.param


@pytest.fixture
def cells(name):
    return nbformat.read(BOOK / f"{name}.ipynb", as_version=4).cells


@pytest.fixture
def code_cells(cells):
    return [cell for cell in cells if cell.cell_type == "code"]


def test_contents_list_every_chapter():
    listed = re.findall(r"book/(\w+)\.ipynb", (ROOT / "_toc.yml").read_text())
    assert sorted(listed) == CHAPTERS


def test_notebook_matches_its_text(name, cells):
    def content(cell):
        return cell.cell_type, cell.source, cell.metadata.get("tags"), cell.metadata.get("mystnb")

    text_cells = jupytext.read(BOOK / f"{name}.md").cells
    assert [*map(content, cells)] == [*map(content, text_cells)], f"run: make chapter NAME={name}"


def test_cells_ran_once_in_order(code_cells):
    assert [cell.execution_count for cell in code_cells] == list(range(1, len(code_cells) + 1))


def test_outputs_hold_no_errors_or_logs(code_cells):
    for cell in code_cells:
        for output in cell.outputs:
            assert output.output_type != "error", cell.source
            assert output.get("name") != "stderr", output.text


def test_figures_have_captions_and_alt_text(cells):
    for cell, following in pairwise([*cells, None]):
        drawn = any("image/png" in output.get("data", {}) for output in cell.get("outputs", []))
        if drawn and "remove-cell" not in cell.metadata.get("tags", []):
            assert following.metadata.get("tags") == ["caption"], cell.source
            assert all(line.startswith("> ") for line in following.source.splitlines())
            assert cell.metadata["mystnb"]["image"]["alt"], cell.source
            # The book would repeat the caption under every further rich output of the cell.
            assert sum("data" in output for output in cell.outputs) == 1, cell.source


def test_jupyter_folds_cells_and_saves_the_text_unchanged(name, tmp_path):
    for suffix in (".ipynb", ".md"):
        shutil.copy(BOOK / f"{name}{suffix}", tmp_path)
    server = jupytext.TextFileContentsManager(root_dir=str(tmp_path))
    opened = server.get(f"{name}.ipynb")
    for cell in opened["content"].cells:
        if {"remove-input", "hide-input", "hide-cell"} & set(cell.metadata.get("tags", [])):
            assert cell.metadata["jupyter"]["source_hidden"], cell.source
    server.save(opened, f"{name}.ipynb")
    assert (tmp_path / f"{name}.md").read_bytes() == (BOOK / f"{name}.md").read_bytes()


def test_prose_reads_in_jupyter(cells):
    directive_or_role = re.compile(r"^\s*(```|:::)+\{|\{[\w:-]+\}`", re.MULTILINE)
    for cell in cells:
        if cell.cell_type == "markdown":
            assert not directive_or_role.search(cell.source), cell.source
