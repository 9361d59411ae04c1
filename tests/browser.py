"""Real JupyterLab in a real browser. Tests reach it through the fixtures in conftest.py."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from ast import literal_eval
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import Error, expect

PATIENCE = 120  # seconds: a new kernel imports torch, perhaps on a busy machine
PANEL = "window.jupyterapp.shell.currentWidget"
# JupyterLab's own calls home, for news, updates and extensions.
OFFLINE = (
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)

NOTEBOOK_7_AT_START = re.compile(r"reading 'schema'\)\s+at \S+/static/notebook/")  # its own error
FRONT_ENDS = {  # each is followed by the folder to serve
    "stridewidgets lab": ("-m", "stridewidgets", "lab"),
    "jupyter lab": ("-m", "jupyterlab", "--allow-root", "--notebook-dir"),
    "jupyter notebook": ("-m", "notebook", "--allow-root", "--notebook-dir"),
}

expect.set_options(timeout=20_000)


def launch_chromium(playwright):
    """A Chromium or Chrome on this machine, or Playwright's own. None if there is neither."""
    on_path = filter(None, map(shutil.which, ("chromium", "chromium-browser")))
    for choice in [{"channel": "chrome"}, *({"executable_path": path} for path in on_path), {}]:
        try:
            return playwright.chromium.launch(**choice)
        except Error:
            continue
    return None


@dataclass(frozen=True)
class Server:
    url: str
    token: str
    folder: Path  # the learner's copy of the course
    settings: Path
    front_end: str


@contextmanager
def serve(home, front_end="stridewidgets lab", python=sys.executable):
    """Serve `home / "course"`, with all of Jupyter's state kept under `home`."""
    state = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    state += ["JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"]
    places = {name: home / name.lower() for name in state}
    folder = home / "course"
    folder.mkdir(exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as free:  # Notebook 6 cannot choose its own
        options = ["--no-browser", f"--port={free.getsockname()[1]}", *OFFLINE]
    options += [f"--{app}.expose_app_in_browser=True" for app in ("LabApp", "JupyterNotebookApp")]
    log = home / "server.log"
    with log.open("w") as stream:
        process = subprocess.Popen(
            [python, *FRONT_ENDS[front_end], folder, *options],
            cwd=home,
            env={**os.environ, **{name: str(place) for name, place in places.items()}},
            stdin=subprocess.DEVNULL,
            stdout=stream,
            stderr=stream,
        )

    def records():
        files = places["JUPYTER_RUNTIME_DIR"].glob("??server-*.json")
        return [text for text in map(Path.read_text, files) if text.endswith("}")]

    try:
        deadline = time.monotonic() + PATIENCE
        while "to stop this server" not in log.read_text(errors="replace") or not records():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        info = json.loads(records()[0])
        settings = places["JUPYTERLAB_SETTINGS_DIR"]
        yield Server(info["url"], info["token"], folder, settings, front_end)
    finally:
        process.terminate()
        process.wait(PATIENCE)


@contextmanager
def watched_page(browser, **options):
    """A page that fails its test on a console error, or on a request for another machine."""
    context = browser.new_context(**{"viewport": {"width": 1100, "height": 1400}, **options})
    context.set_default_timeout(PATIENCE * 1000)
    problems = []

    def is_remote(url):
        return urlsplit(url).hostname not in (None, "localhost", "127.0.0.1")

    def refuse(route):
        problems.append(f"request for {route.request.url}")
        route.abort()

    def note(message):
        if message.type == "error":
            problems.append(f"console error: {message.text} ({message.location['url']})")

    context.route(is_remote, refuse)
    page = context.new_page()
    page.on("console", note)
    page.on("pageerror", lambda error: problems.append(f"uncaught: {error.stack or error}"))
    try:
        yield page
        ours = [problem for problem in problems if not NOTEBOOK_7_AT_START.search(problem)]
        assert not ours, "\n".join(ours)
    finally:
        context.close()


def serious_violations(page, selector):
    """What axe-core finds serious or critical inside `selector`, one line each."""
    from axe_playwright_python.sync_playwright import Axe

    return [
        f"{violation['id']}: {node['html'][:200]}: {node['failureSummary']}"
        for violation in Axe().run(page, selector).response["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]


def expect_walk_to_play(walk):
    walk.get_by_role("button", name="Next step").click()
    counter = walk.locator(".sw-count")
    before = counter.inner_text()
    walk.get_by_role("button", name="Play").click()
    expect(counter).not_to_have_text(before)


class Lab:
    """One tab of JupyterLab or Notebook 7, with one notebook open. Cells are numbered from 0."""

    def __init__(self, server, page):
        self.server, self.page, self.path = server, page, None

    def open(self, *cells, theme="light"):
        """Open a new notebook of these code cells and run them all. None may raise."""
        name = f"test-{secrets.token_hex(4)}.ipynb"
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        notebook = new_notebook(cells=[*map(new_code_cell, cells)], metadata={"kernelspec": kernel})
        nbformat.write(notebook, self.server.folder / name)
        self.open_file(name, theme=theme)
        self.run()
        return self

    def open_file(self, name, theme="light"):
        """Open a notebook of the server's folder without running it."""
        self.set("apputils-extension/themes", theme=f"JupyterLab {theme.title()}")
        self.set("apputils-extension/notification", fetchNews="false")
        self.set("docmanager-extension/plugin", autosave=False)
        self.path = self.server.folder / name
        workspace = f"lab/workspaces/{secrets.token_hex(4)}/tree"
        place = "notebooks" if self.server.front_end == "jupyter notebook" else workspace
        self.page.goto(f"{self.server.url}{place}/{name}?token={self.server.token}")
        self.wait_for_kernel()
        self.page.evaluate("window.jupyterapp.shell.collapseLeft()")
        return self

    def wait_for_kernel(self):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.connectionStatus === 'connected'")
        self.page.evaluate(f"{kernel}.info.then(() => {{}})")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def run(self, cell=None):
        """Run one cell or all of them, and wait for the kernel to finish."""
        if cell is not None:
            self.page.evaluate(f"{PANEL}.content.activeCellIndex = {cell}")
        self.command("notebook:run-all-cells" if cell is None else "notebook:run-cell")
        errors = self.page.evaluate(
            f"""{PANEL}.model.toJSON().cells
                .filter(cell => !cell.metadata.tags?.includes("raises-exception"))
                .flatMap(cell => cell.outputs ?? [])
                .filter(output => output.output_type === "error")
                .map(output => output.traceback.join("\\n"))"""
        )
        assert not errors, errors[0]

    def command(self, name):
        self.page.evaluate("name => window.jupyterapp.commands.execute(name).then(() => {})", name)

    def output(self, cell):
        """A locator for the cell's output area, scrolled into view."""
        self.page.evaluate(f"{PANEL}.content.scrollToItem({cell}).catch(() => {{}})")
        return self.page.locator(
            f'.jp-Cell[data-windowed-list-index="{cell}"] .jp-OutputArea'
        ).first

    def wait_for_output(self, cell, words):
        """Wait until these words are anywhere in what would be saved of the cell's outputs."""
        outputs = f"JSON.stringify({PANEL}.model.cells.get({cell}).outputs.toJSON())"
        self.page.wait_for_function(f"words => {outputs}.includes(words)", arg=words)

    def is_trusted(self):
        cells = f"[...{PANEL}.model.cells].filter(cell => cell.type === 'code')"
        return self.page.evaluate(f"{cells}.every(cell => cell.trusted)")

    def evaluate(self, expression):
        """The `repr` of a Python expression in the notebook's kernel."""
        result = self.page.evaluate(
            f"""async value => (await {PANEL}.sessionContext.session.kernel.requestExecute(
                {{code: "", silent: true, user_expressions: {{value}}}}
            ).done).content.user_expressions.value""",
            f"repr({expression})",
        )
        assert result["status"] == "ok", result
        return literal_eval(result["data"]["text/plain"])

    def save(self):
        self.page.evaluate(f"{PANEL}.context.save()")

    def reopen(self):
        """Come back another day: a new kernel, and the notebook as it is on disk."""
        self.close()
        return self.open_file(self.path.name)

    def close(self):
        self.page.goto("about:blank")
        sessions = f"{self.server.url}api/sessions"
        headers = {"Authorization": f"token {self.server.token}"}
        for session in self.page.request.get(sessions, headers=headers).json():
            self.page.request.delete(f"{sessions}/{session['id']}", headers=headers)

    def violations(self, selector=".sw"):
        return serious_violations(self.page, selector)

    def set(self, plugin, owner="@jupyterlab", **settings):
        """Change a user setting, for the notebooks opened from now on."""
        path = self.server.settings / owner / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
