"""Read the built book in Chromium with the network blocked. `make site` builds it first."""

import os
import re
import shutil
import threading
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

import outage_tutorial as ot

sync_api = pytest.importorskip("playwright.sync_api")

ROOT = Path(__file__).parents[1]
SITE = ROOT / "_build" / "html"
PAGES = re.findall(r"(book/[\w/]+)\.(?:ipynb|md)", (ROOT / "_toc.yml").read_text())
WIDTHS = {"desktop": 1280, "phone": 375}
RAW_MARKUP = re.compile(r"\\[a-zA-Z]{2,}|\$|\\[(\[]|```|:\w+:`|\{\w+\}`|\*\*\w[^*]*\*\*")
NOISE = re.compile(
    r"/(home|root|tmp|work|Users)/|site-packages|\w+Warning:|WARNING|^[IWE]\d{4} |\d(it/s|s/it)"
    r"| at 0x[0-9a-f]+|<Figure size|<IPython\.",
    re.MULTILINE,
)
PROSE = """article => {
    const copy = article.cloneNode(true);
    copy.querySelectorAll("pre, code, .sig, script, style, mjx-container").forEach(e => e.remove());
    return copy.textContent;
}"""


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def address():
    if not (SITE / "index.html").exists():
        unavailable("the book is not built: run `make book`")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=SITE)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def tab(address):
    found = filter(None, map(shutil.which, ("google-chrome", "chromium", "chromium-browser")))
    executable = next(found, None)
    if executable is None:
        unavailable("neither Chromium nor Chrome is on the PATH")
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable, args=[*offline, "--disable-gpu"]
        )
        tab = browser.new_page(base_url=address)
        tab.set_default_timeout(300_000)
        yield tab


@pytest.fixture
def page(tab, address):
    """The tab, failing the test on a script error, a missing file or a call to another host."""
    problems = []
    local = (address, "file:", "data:", "blob:")
    listeners = {
        "pageerror": lambda error: problems.append(error.message),
        "request": lambda call: call.url.startswith(local) or problems.append(call.url),
        "response": lambda reply: reply.status < 400 or problems.append(reply.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not problems


def visit(page, url):
    page.goto(url)
    page.evaluate("async () => { await window.MathJax?.startup?.promise; }")


def values(page, selector, expression):
    return page.eval_on_selector_all(selector, f"all => all.map(e => {expression})")


@cache
def anchors(file):
    return set(re.findall(r'\bid="([^"]+)"', file.read_text(encoding="utf-8")))


def is_broken(link):
    parts = urlsplit(link)
    file = SITE / unquote(parts.path).lstrip("/")
    return not file.is_file() or (parts.fragment and unquote(parts.fragment) not in anchors(file))


@pytest.mark.parametrize("name", PAGES)
def test_page_reads_well(page, address, name):
    visit(page, f"/{name}.html")
    page.evaluate("document.querySelectorAll('article details').forEach(e => e.open = true)")

    assert not values(page, "mjx-merror", "e.dataset.mjxError")
    assert not values(page, "article .math:not(:has(mjx-container))", "e.textContent")
    prose = page.eval_on_selector("article.bd-article", PROSE)
    assert not [line for line in prose.splitlines() if RAW_MARKUP.search(line)]
    text = page.text_content("article.bd-article")
    assert not [line for line in text.splitlines() if NOISE.search(line)]

    links = {link for link in values(page, "a[href]", "e.href") if link.startswith(address)}
    assert not [link for link in links if is_broken(link)]
    for picture in values(
        page,
        "article img",
        "({file: e.getAttribute('src'), width: e.naturalWidth, alt: e.alt,"
        " caption: e.closest('figure')?.querySelector('.caption-text')?.textContent})",
    ):
        assert picture["width"] and picture["caption"], picture
        assert " " in picture["alt"], picture  # Sphinx falls back on the file's name

    page.set_viewport_size({"width": WIDTHS["desktop"], "height": 800})
    cut_off = "e.scrollWidth - e.clientWidth > 2 && e.textContent"
    assert not any(values(page, "article :is(div.math, div.math mjx-container, pre)", cut_off))
    for device, width in WIDTHS.items():
        page.set_viewport_size({"width": width, "height": 800})
        for box in ("html", ".bd-article-container"):
            assert values(page, box, "e.scrollWidth - e.clientWidth")[0] <= 1, (device, box)


def test_index_leads_to_the_welcome_page(page):
    page.goto("/index.html", wait_until="commit")
    page.wait_for_url("**/book/welcome.html")
    assert page.locator("article figure img").count() >= 1


def test_api_page_covers_every_public_name(address):
    documented = anchors(SITE / "book" / "reference" / "api.html")
    covered = {name.split(".")[1] for name in documented if name.startswith("outage_tutorial.")}
    assert not set(ot.__all__) - covered


def test_search_finds_a_chapter(page):
    page.goto("/search.html?q=Rayleigh")
    link = page.locator("#search-results a[href*='channels.html']").first
    assert "channel" in link.inner_text().lower()


@pytest.mark.parametrize("width", WIDTHS.values(), ids=WIDTHS)
def test_sliders_move_the_curve_with_no_server(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    visit(page, (SITE / "book" / "welcome.html").as_uri())
    assert page.locator("article mjx-container").count() > 0

    def drawn():
        plot = page.wait_for_selector("#explorer .js-plotly-plot")
        return plot.evaluate("e => Object.fromEntries(e.data.map(line => [line.uid, line.y]))")

    def after_moving(label):
        before = drawn()
        page.get_by_role("slider", name=label).press("ArrowRight")
        after = drawn()
        assert min(after["curve"]) >= 0.99 * after["limit"][0]  # rounded to three digits
        return before, after

    before, after = after_moving("Resources")
    assert after["limit"][0] < before["limit"][0] and after["curve"] != before["curve"]
    before, after = after_moving("Rate")
    assert after["limit"][0] > before["limit"][0] and after["curve"] != before["curve"]
    before, after = after_moving("Threshold")
    assert after["curve"] == before["curve"] and after["chosen"] != before["chosen"]
    assert page.locator("#explorer .js-plotly-plot").bounding_box()["height"] > 300
