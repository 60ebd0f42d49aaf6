import shutil

import pytest
from msgspec.structs import replace

from pickwatch.events.jsonl import decision_line
from pickwatch.workbench.simulation.simulate import growing_library
from support.terminal import command

pytestmark = pytest.mark.peers
MARKUP = '<img src=x onerror="document.title=1">{{ 7 * 7 }}'


def test_the_report_draws_its_plots_with_no_request_and_fits_a_phone(tmp_path):
    from playwright.sync_api import sync_playwright

    log, html, requested = tmp_path / "log", tmp_path / "report.html", []
    decisions = growing_library(500, seed=0, decays=True)
    log.write_bytes(b"".join(decision_line(replace(each, tag=each.tag + MARKUP)) for each in decisions))
    assert command("report", log, "--html", html).returncode == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-quic"]
        )
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.on("request", lambda request: requested.append(request.url))
        page.goto(html.as_uri())
        dots = [dot.bounding_box() for dot in page.locator(".trend circle").all()]
        assert len(dots) == 6
        assert dots[0]["x"] < dots[-1]["x"]
        assert dots[0]["y"] > dots[-1]["y"]
        assert page.locator("td.name").first.inner_text() == f"lib-4{MARKUP}"
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        figures = page.locator("td.number").evaluate_all(
            "all => all.map(td => [td.getBoundingClientRect().right, td.scrollWidth - td.clientWidth])"
        )
        assert max(right for right, _ in figures) <= page.locator("article").last.bounding_box()["width"]
        assert not any(hidden for _, hidden in figures)
    assert requested == [html.as_uri()]
