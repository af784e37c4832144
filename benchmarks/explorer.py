"""Frames a second while one of 200 points is dragged in headless Chromium, from the server and in JupyterLab.

A frame is a mouse event, a certified solve in Python, and a redraw of every panel.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.explorer_hosts import ExplorerPage, launch_browser, run_jupyterlab, run_server
from benchmarks.measure import print_header, print_row

POINT_COUNT = 200
EVENTS_PER_SIDE = 40
TARGET_FRAME_RATE = 30
START = (3.5, 0.0)  # row 0, clear of the others so that the pointer picks it
CORNERS = [(0, 2), (-2, 0), (0, -2), START]  # through the margin and into the other class
KERNELS = ("Linear", "Polynomial", "RBF")
CASES = [(loss, kernel) for loss in ("Soft margin", "Logistic") for kernel in KERNELS]


def write_data(path: Path) -> None:
    y = np.resize([1, -1], POINT_COUNT)
    X = 0.8 * y[:, None] + np.random.default_rng(0).normal(size=(POINT_COUNT, 2))
    X[0] = START
    np.savetxt(path, np.c_[X, y], delimiter=",", header="x1,x2,y", comments="")


def measure_frame_rate(explorer: ExplorerPage, loss: str, kernel: str) -> float:
    explorer.click_button(loss)
    explorer.click_button(kernel)
    mouse = explorer.page.mouse
    pixels = [explorer.get_pixel(corner) for corner in CORNERS]
    mouse.move(*pixels[-1])
    mouse.down()
    mouse.move(*pixels[0], steps=3)  # the first warm start may load compiled code
    mouse.move(*pixels[-1], steps=3)
    explorer.wait_until_idle()
    first_count = explorer.get_frame_count()
    start_time = time.perf_counter()
    for pixel in pixels:
        mouse.move(*pixel, steps=EVENTS_PER_SIDE)
    frame_rate = (explorer.get_frame_count() - first_count) / (time.perf_counter() - start_time)
    mouse.up()
    explorer.wait_until_idle()
    assert explorer.root.locator(".ks-plane").get_attribute("data-active-row") == "0"
    assert explorer.get_verdict() == "Optimal"
    return frame_rate


def main(cases=CASES) -> None:
    rates = {}
    with tempfile.TemporaryDirectory() as name, launch_browser() as browser:
        data_path = Path(name) / "points.csv"
        write_data(data_path)
        explorer = ExplorerPage(browser.new_page(viewport={"width": 1366, "height": 900}))
        with run_server(data_path) as (_, url):
            explorer.open_url(url)
            rates["server"] = [measure_frame_rate(explorer, *case) for case in cases]
        with run_jupyterlab(Path(name), ["import karush as ks\nks.explore(*ks.load('points.csv'))"]) as url:
            explorer.open_notebook(url)
            rates["JupyterLab"] = [measure_frame_rate(explorer, *case) for case in cases]
    print_header(f"Frames a second with {POINT_COUNT} points", "problem", "kernel", *rates)
    for case, *values in zip(cases, *rates.values(), strict=True):
        print_row(*case, *(f"{value:.0f}" for value in values))
    summaries = [
        f"{host} {statistics.geometric_mean(values):.0f} (least {min(values):.0f})"
        for host, values in rates.items()
    ]
    print(f"\nGeometric mean: {', '.join(summaries)}; the target is {TARGET_FRAME_RATE}.")


if __name__ == "__main__":
    main()
