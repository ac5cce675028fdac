"""The page in a real headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from report_picture import launched
from torchgp import write_report

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def opened():
    """Opens a report, which must ask for nothing, log no error and fit its window."""
    with sync_playwright() as playwright, launched(playwright) as browser:

        @contextmanager
        def open_page(path, width=1200):
            requests, faults = [], []
            with browser.new_page(viewport={"width": width, "height": 900}) as page:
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
        page.mouse.wheel(0, -300)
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

        page.locator("#members tbody tr").nth(1).press("ArrowUp")
        expect(nodes).to_have_text(["1"])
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
        expect(page.locator(".fit .xtitle").first).to_have_text("actual u")
        page.locator("select.targets").select_option(label="<i>v")
        expect(page.locator(".fit .ytitle").first).to_have_text("<i>v")
        expect(page.locator(".tree .textpoint").last).to_have_text("f(x)")


def test_groups_have_their_constants_and_curves(opened, make_run, kinds, tmp_path):
    with opened(write_report(make_run(tmp_path / "run", *kinds["groups"]))) as page:
        expect(page.locator(".formula td")).to_have_text(["<u>p", "2", "q", "5"])
        expect(page.locator(".fit .legendtext")).to_have_text(["<u>p", "q"])


def test_a_sweep(opened, sweep, names):
    with opened(write_report(sweep)) as page:
        expect(page.locator(".curves .xtitle")).to_have_text(["generation", "seconds"])
        expect(page.locator(".curves .legendtext")).to_have_text(["=1+1", names[0]] * 2)
        first = page.locator("#summary tbody tr").first.locator("td")
        expect(first).to_have_text(["d.csv", "=1+1", "3", "1 [0.5, 1.5]", "3"])
        expect(page.locator("#forms td.code")).to_have_text(["c*x", "-x"])
        expect(page.locator("#runs td").last).to_have_text("failed: <i>no memory")
