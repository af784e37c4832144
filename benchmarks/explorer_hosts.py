"""The explorer in headless Chromium, from its server or in JupyterLab. The tests use this too."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import nbformat
from playwright.sync_api import sync_playwright

TIMEOUT_SECONDS = 180  # generous, for a loaded machine
KERNEL_IS_IDLE = """() => {
  const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
  return kernel?.connectionStatus === "connected" && kernel.status === "idle";
}"""


@contextmanager
def launch_browser():
    with sync_playwright() as playwright:
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@contextmanager
def run_process(arguments, stop_signal, **options):
    with subprocess.Popen([sys.executable, "-m", *arguments], text=True, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(stop_signal)
            try:
                process.wait(TIMEOUT_SECONDS)
            finally:
                process.kill()


@contextmanager
def run_server(*arguments, **options):
    """Yields the process of `karush explore` and its URL."""
    command = ["karush", "explore", "--no-browser", *map(str, arguments)]
    with run_process(command, signal.SIGINT, stdout=subprocess.PIPE, **options) as process:
        yield process, re.search(r"http://\S+", process.stdout.readline())[0]


@contextmanager
def run_jupyterlab(directory, cell_sources):
    """Yields the URL of a notebook with these cells, in a JupyterLab that ignores the user's settings."""
    cells = [nbformat.v4.new_code_cell(source) for source in cell_sources]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), directory / "explorer.ipynb")
    token = secrets.token_hex()
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(directory / name) for name in names} | {"JUPYTER_TOKEN": token}
    command = ["jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    command += [f"--ServerApp.root_dir={directory}", "--expose-app-in-browser"]
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    log_path = directory / "jupyterlab.log"
    with (
        log_path.open("w") as log,
        run_process(command, signal.SIGTERM, env=environment, stdout=log, stderr=log) as process,
    ):
        for _ in range(5 * TIMEOUT_SECONDS):
            if address := re.search(r"http://127\.0\.0\.1:[1-9]\d*/", log_path.read_text()):
                break
            try:
                process.wait(0.2)
            except subprocess.TimeoutExpired:
                continue
            break
        assert address, log_path.read_text()
        yield f"{address[0]}doc/tree/explorer.ipynb?token={token}"


class ExplorerPage:
    """A browser page with an explorer. Each action returns once its last frame is drawn."""

    def __init__(self, page):
        self.page = page
        self.errors = []
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.root = page.locator(".ks-explorer").first

    def open_url(self, url):
        self.page.goto(url)
        self.wait_until_idle()

    def open_notebook(self, url):
        self.page.goto(url)
        self.page.wait_for_function(KERNEL_IS_IDLE, polling=200)
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
        self.run_cell(0)
        self.root.locator(".ks-plane[data-box]").wait_for()

    def run_cell(self, index):
        self.page.evaluate(
            """async (index) => {
              jupyterapp.shell.currentWidget.content.activeCellIndex = index;
              await jupyterapp.commands.execute("notebook:run-cell");
            }""",
            index,
        )

    def wait_until_idle(self):
        self.root.evaluate("() => new Promise(requestAnimationFrame)")
        self.root.and_(self.page.locator("[aria-busy=false]")).wait_for()

    def get_pixel(self, point, chart="plane"):
        """The position in the viewport of a point in a plot's data coordinates."""
        element = self.root.locator(f".ks-{chart}")
        element.scroll_into_view_if_needed()
        (left, right), (bottom, top) = json.loads(element.get_attribute("data-box"))
        area = element.locator(".ks-area").bounding_box()
        return (
            area["x"] + area["width"] * (point[0] - left) / (right - left),
            area["y"] + area["height"] * (top - point[1]) / (top - bottom),
        )

    def click_button(self, name):
        self.root.get_by_role("button", name=name, exact=True).click()
        self.wait_until_idle()

    def get_frame_count(self):
        return int(self.root.get_attribute("data-frame-count"))

    def get_verdict(self):
        return self.root.locator(".ks-verdict strong").inner_text()
