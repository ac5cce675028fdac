"""The page in a real headless Chromium."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from report_picture import launched
from sample_models import model_of, uncertain_model, with_members
from torchgp import write_report

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def opened():
    """Opens a report, which must ask for nothing, log no error and fit its window."""
    with sync_playwright() as playwright, launched(playwright) as browser:

        @contextmanager
        def open_page(path, width=1200, **options):
            requests, faults = [], []
            with browser.new_page(viewport={"width": width, "height": 900}, **options) as page:
                page.on("request", lambda request: requests.append(request.url))
                page.on("console", lambda message: faults.append(message.text))
                page.on("pageerror", lambda error: faults.append(error.message))
                page.goto(path.as_uri())
                page.wait_for_selector("body[data-ready]")
                yield page
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.locator("b, i, u, s").count() == 0
            assert (requests, faults) == ([path.as_uri()], [])

        yield open_page


def point_at(page, element):
    """Plotly listens on a sheet that covers its marks, so they cannot be hovered as elements."""
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def test_pick_a_formula_zoom_its_tree_and_read_tooltips(opened, make_run, kinds, names, tmp_path):
    run = make_run(tmp_path / "run", *kinds["regression"], losses=(8.0, 0.5, 0.0))
    with opened(write_report(run)) as page:
        shown = page.locator("[data-member]:visible")
        nodes = shown.locator(".tree .textpoint text")
        expect(nodes).to_have_text(["3", names[0], "\N{MULTIPLICATION SIGN}", names[1], "sin", "+"])
        for name in names:
            expect(page.locator("h1")).to_contain_text(name)
            expect(shown.locator("math")).to_contain_text(name)
        expect(shown.locator(".ytick", has_text=names[0])).to_have_count(1)

        point_at(page, page.locator("#front .trace").nth(1).locator(".point").nth(1))
        expect(page.locator("#front .hovertext")).to_contain_text(f'3*"{names[0]}"')
        page.mouse.down()
        page.mouse.up()
        expect(nodes).to_have_count(3)
        expect(shown.locator(".formula pre")).to_have_text(f'3*"{names[0]}"')
        expect(shown.locator(".xtitle").first).to_have_text(names[0])
        expect(page.locator("#members [aria-current=true] td").first).to_have_text("3")

        point_at(page, nodes.nth(1))
        expect(shown.locator(".tree .hovertext")).to_have_text(names[0])
        before = nodes.nth(1).bounding_box()
        page.keyboard.down("Control")
        page.mouse.wheel(0, -300)
        page.keyboard.up("Control")
        page.wait_for_function(
            "([width, text]) => [...document.querySelectorAll('.tree .textpoint text')]"
            ".some(node => node.textContent == text && node.getBBox().width > 1.05 * width)",
            arg=[before["width"], names[0]],
        )
        start = nodes.first.bounding_box()["x"]
        page.mouse.down()
        page.mouse.move(before["x"] + 300, before["y"], steps=3)
        page.mouse.up()
        assert nodes.first.bounding_box()["x"] > start + 100

        point_at(page, page.locator("#history .point").last)
        expect(page.locator("#history .hovertext")).to_contain_text("generation 3best loss: 0")

        point_at(page, page.locator("#front .trace").nth(1).locator(".point").first)
        expect(page.locator("#front .hovertext")).to_contain_text("size: 1")
        page.mouse.down()
        page.mouse.up()
        expect(nodes).to_have_text(["1"])
        page.keyboard.press("ArrowDown")  # goes on from the point, and not from the old row
        expect(nodes).to_have_count(3)
        page.locator("#members tbody tr").last.click()
        expect(nodes).to_have_count(6)
        point_at(page, shown.locator(".fit .bars .point path").last)
        expect(shown.locator(".fit .hovertext")).to_contain_text(f"{names[1]}: ")


def test_a_classifier_on_a_narrow_window(opened, make_run, kinds, names, tmp_path):
    with opened(write_report(make_run(tmp_path / "run", *kinds["classes"])), width=380) as page:
        expect(page.locator(".fit .contour")).to_have_count(3)
        expect(page.locator(".fit .ytitle").first).to_have_text(names[1])
        point_at(page, page.locator(".heatmap-label").first)
        expect(page.locator(".fit .hovertext")).to_contain_text("actual: <s>leftpredicted: <s>left")


def test_a_team_has_a_view_for_each_target(opened, make_run, kinds, tmp_path):
    with opened(write_report(make_run(tmp_path / "run", *kinds["team"]))) as page:
        expect(page.locator(".fit h2")).to_have_text(["The fit of u", "The fit of <i>v"])
        expect(page.locator(".fit .ytitle").first).to_have_text("actual u")
        expect(page.locator(".tree .textpoint").last).to_have_text("f(x)")


def test_groups_have_their_constants_and_curves(opened, make_run, kinds, tmp_path):
    with opened(write_report(make_run(tmp_path / "run", *kinds["groups"]))) as page:
        expect(page.locator(".formula td")).to_have_text(["<u>p", "2", "q", "5"])
        expect(page.locator(".fit .legendtext")).to_have_text(["<u>p", "q"])


def test_error_bars_a_band_and_a_row_set_aside_are_drawn(opened, tmp_path):
    model, a = uncertain_model(), np.arange(1.0, 9)
    y = 2.5 * a + 1 + np.tile([0.1, -0.1], 4)
    result = with_members(model, r2=1 - 0.01 / y[1:].var()).result
    replace(model, result=replace(result, outliers=(0,))).save(file := tmp_path / "m.json")
    table = pd.DataFrame({"a": a, "b": 0, "y_err": 0.2, "y": np.r_[-999, y[1:]]})
    table.to_csv(tmp_path / "t.csv", index=False)
    with opened(write_report(file, data=tmp_path / "t.csv")) as page:
        chart = page.locator(".fit .chart:visible").first
        expect(chart.locator(".yerror")).to_have_count(7)
        expect(chart.locator(".legendtext")).to_have_text(
            ["95% band", "data", "set aside", "formula"]
        )
        point_at(page, chart.locator(".scatterlayer .point").last)
        expect(chart.locator(".hovertext")).to_have_text(re.compile("^set asiderow 1a: 1y: .999"))


def test_a_sweep(opened, sweep, names):
    with opened(write_report(sweep)) as page:
        expect(page.locator(".curves .xtitle")).to_have_text(["generation", "seconds"])
        expect(page.locator(".curves .ytitle").first).to_have_text("lowest loss of any formula")
        expect(page.locator(".curves .legendtext")).to_have_text(["=1+1", names[0]] * 2)
        first = page.locator("#summary tbody tr").first.locator("td")
        expect(first).to_have_text(["d.csv", "=1+1", "3", "1 [0.5, 1.5]", "3"])
        expect(page.locator("#forms td.code")).to_have_text(["c*x", "-x"])
        expect(page.locator("#runs td").last).to_have_text("failed: <i>no memory")
        page.emulate_media(media="print")
        page.wait_for_selector("html.printing")
        assert page.evaluate(CUT) == []


LONG = [f"temperature_of_the_reactor_at_sensor_{each}_in_kelvin" for each in "ABC"]
#: The elements that reach past the right edge of the page, or of their own frame.
CUT = """(_, edge = document.body.getBoundingClientRect().right) =>
    [...document.querySelectorAll(".typeset, .scroll, .chart .main-svg")]
    .filter(each => each.checkVisibility())
    .filter(each => each.getBoundingClientRect().right - 1 > edge
        || each.scrollWidth > each.clientWidth + 1)
    .map(each => [each.classList[0], each.getBoundingClientRect().right])"""


@pytest.fixture(scope="module")
def long_report(make_run, tmp_path_factory):
    """Of a target over decades, whose formula is far wider than a page."""
    a, b, c = LONG
    formula = f"exp({a}*{b}/{c} + {a})*({a} + {b} + {c})/sqrt({a}*{b} + {b}*{c} + 1.234) + 4.321"
    model = model_of("1", formula, variables=LONG)
    X = np.random.default_rng(0).uniform(1, 4, (40, 3))
    table = dict(zip(LONG, X.T, strict=True)) | {"y": model.predict(X)}
    return write_report(make_run(tmp_path_factory.mktemp("long") / "run", model, table))


def test_a_phone_wraps_the_formula_and_a_swipe_over_a_chart_scrolls(opened, long_report):
    with opened(long_report, width=390, has_touch=True, is_mobile=True) as page:
        assert page.evaluate(CUT) == []
        typeset = page.locator(".typeset:visible").text_content()
        assert [typeset.count(name) for name in LONG] == [4, 4, 3] and typeset.endswith("4.321")
        ticks = page.locator(".fit:visible figure:visible").last.locator(".ytick text")
        assert len(set(ticks.all_text_contents())) == 3

        touch = page.context.new_cdp_session(page)
        for chart in (page.locator("#front"), page.locator(".tree:visible")):
            chart.scroll_into_view_if_needed()
            box, before = chart.bounding_box(), page.evaluate("scrollY")
            shown = chart.evaluate("chart => chart.layout.yaxis.range")
            start = box["y"] + box["height"] * 0.7
            for kind, steps in {"touchStart": [0], "touchMove": range(20, 120, 20)}.items():
                for step in steps:
                    finger = [{"x": 200, "y": start - step}]
                    touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": finger})
            touch.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
            page.wait_for_function("before => scrollY > before + 40", arg=before)
            assert chart.evaluate("chart => chart.layout.yaxis.range") == shown


def test_a_dark_page_switches_axes_scrolls_over_the_tree_and_prints_whole(opened, long_report):
    def brightness(element, style):
        color = element.evaluate(f"each => getComputedStyle(each).{style}")
        return sum(map(int, re.findall(r"\d+", color)[:3])) / 3

    with opened(long_report, color_scheme="dark") as page:
        chart = page.locator(".fit:visible .chart:visible").first
        assert brightness(page.locator("body"), "backgroundColor") < 50
        assert brightness(chart.locator(".main-svg").first, "backgroundColor") < 50
        assert brightness(chart.locator(".xtitle"), "fill") > 150

        residuals = page.locator(".fit:visible .ytitle").nth(1)
        expect(residuals).to_have_text("residual (%)")
        assert chart.evaluate("chart => chart.layout.yaxis.type") == "log"
        page.locator("input.log:visible").uncheck()
        expect(residuals).to_have_text("residual")
        assert chart.evaluate("chart => chart.layout.yaxis.type") == "linear"

        point_at(page, page.locator(".tree:visible"))
        before = page.evaluate("scrollY")
        page.mouse.wheel(0, -200)
        page.wait_for_function("before => scrollY < before", arg=before)

        # Nothing waits for the page between this event and the printing.
        page.evaluate(f"addEventListener('beforeprint', () => window.cut = ({CUT})())")
        pdf = page.pdf(format="A4")
        assert page.evaluate("window.cut") == []
    if shutil.which("pdftotext"):
        text = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True)
        # In the front, the formula, its exact text and the tree.
        assert text.stdout.count(b"4.321") == 4 and b"best loss" in text.stdout
