"""What the HTML book needs beyond _config.yml: captions, launch buttons and a copy of Plotly."""

import json
import re
from importlib.resources import files
from itertools import pairwise
from typing import Any

from sphinx.application import Sphinx
from sphinx.config import Config


def configure(app: Sphinx, config: Config) -> None:
    config.html_static_path.append(str(files("plotly") / "package_data" / "plotly.min.js"))
    theme = config.html_theme_options
    theme["navbar_persistent"] = []  # the sidebar has a search field already
    theme["footer_content_items"] = []
    if theme["repository_url"]:
        theme["use_repository_button"] = theme["use_issues_button"] = True
        theme["launch_buttons"] = {
            "binderhub_url": "https://mybinder.org",
            "notebook_interface": "jupyterlab",
        }


def attach_captions(app: Sphinx, page: str, source: list[str]) -> None:
    """Make each quotation tagged "caption", which Jupyter shows as it is, its figure's caption."""
    if not str(app.env.doc2path(page)).endswith(".ipynb"):
        return
    notebook = json.loads(source[0])
    for figure, cell in pairwise(list(notebook["cells"])):
        if "caption" in cell["metadata"].get("tags", []):
            caption = re.sub(r"(^|\n)> ", " ", "".join(cell["source"])).strip()
            figure["metadata"]["mystnb"]["figure"]["caption"] = caption
            notebook["cells"].remove(cell)
    source[0] = json.dumps(notebook)


def add_explorer(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """Load Plotly, which is large, only on the page with the sliders."""
    if '<div id="explorer"' in context.get("body", ""):
        for script in ("plotly.min.js", "explorer.js"):
            app.add_js_file(script, loading_method="defer")


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("config-inited", configure)
    app.connect("source-read", attach_captions)
    app.connect("html-page-context", add_explorer)
    return {"parallel_read_safe": True}
