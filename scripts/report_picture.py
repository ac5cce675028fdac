"""Makes the pictures of a report and of a figure, from real runs. Needs Playwright and Chromium.

python scripts/report_picture.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Playwright, sync_playwright

from torchgp import paper_figure, read_training_table, tune, write_report

ROOT = Path(__file__).parents[1]
PICTURE = ROOT / "docs" / "pictures" / "report.png"
WIDTH = 1200
#: Without these, Chromium calls its makers as it starts.
OFFLINE = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


def launched(playwright: Playwright) -> Browser:
    """The Chromium on PATH."""
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


def searched(folder: Path) -> Path:
    """The run of a search for the period of a pendulum, from timings with noise."""
    chance = np.random.default_rng(0)
    length, g, mass = chance.uniform([0.1, 1.6, 0.1], [3, 25, 5], (300, 3)).T
    period = 2 * np.pi * np.sqrt(length / g) + chance.normal(0, 0.1, 300)
    period[41] *= 10  # a slipped decimal point
    table, run = folder / "pendulum.csv", folder / "pendulum"
    columns = np.c_[length, g, mass, period]
    np.savetxt(table, columns, "%.5g", ",", header="L,g,m,T", comments="")
    options = ["--generations", "20", "--max-size", "20", "--seed", "0", "--quiet"]
    command = [sys.executable, "-m", "torchgp_cli", "fit", table, "--out", run, *options]
    subprocess.run(command, check=True)
    return run


def draw_figure() -> None:
    table = read_training_table(ROOT / "examples" / "decay.csv", sigma="sigma")
    rows, names = (table.X, table.y), {"variables": table.variables}
    fit = tune("a*exp(-k*t) + c", *rows, sigma=table.sigma, **names)
    paper_figure(fit, *rows, sigma=table.sigma).savefig(PICTURE.with_name("figure.png"), dpi=240)


def main() -> None:
    draw_figure()
    with tempfile.TemporaryDirectory() as folder:
        report = write_report(searched(Path(folder)))
        with sync_playwright() as playwright, launched(playwright) as browser:
            page = browser.new_page(viewport={"width": WIDTH, "height": 900})
            page.goto(report.as_uri())
            page.wait_for_selector("body[data-ready]")
            fit = page.locator(".fit:visible").bounding_box()
            area = {"x": 0, "y": 0, "width": WIDTH, "height": fit["y"] + fit["height"] + 14}
            page.screenshot(path=PICTURE, clip=area, full_page=True)
    print(f"{PICTURE}: {PICTURE.stat().st_size // 1000} KB")


if __name__ == "__main__":
    main()
