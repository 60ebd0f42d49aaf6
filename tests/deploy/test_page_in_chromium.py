import shutil

import pytest
from msgspec.structs import replace

from pickwatch import Monitor
from pickwatch.monitor.backend import Health
from pickwatch.monitor.engine import Engine
from support.servers import ANY_PORT
from support.traffic import run

pytestmark = pytest.mark.peers
MARKUP = '<img src=x onerror="document.title=1"></bdi><script>document.title=1</script>{{ 7 * 7 }}'


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    def visit(address, path="/", **options):
        page = browser.new_page(**options)
        page.complaints, page.requested = [], []
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("pageerror", lambda error: page.complaints.append(error.message))
        page.on("request", lambda request: page.requested.append(request.url))
        page.goto(f"http://{address}{path}")
        return page

    yield visit
    for context in browser.contexts:
        context.close()


def test_the_page_follows_the_sidecar_from_first_run_to_block_and_says_when_it_is_gone(visit):
    with Monitor(baseline="v1") as monitor:
        address = monitor.serve(ANY_PORT)
        page = visit(address)
        assert page.inner_text("h1") == "Waiting for the first decision"

        monitor.extend(run("v1", 1000, 0.02) + run("v2", 40, 0.03))
        page.locator("article.wait").wait_for()
        assert 0 < page.locator("progress").evaluate("bar => bar.position") < 1
        band = page.locator(".wait .change polygon")
        assert band.bounding_box()["height"] > 0

        monitor.extend(run("v2", 1000, 0.3, first=40))
        page.get_by_role("heading", name="v2 is blocked").wait_for()
        assert page.inner_text(".blame").strip() == "search got worse, and loses most to refund"
        assert page.title() == "1 blocked · pickwatch"
        assert not page.get_by_role("alert").is_visible()
        assert page.complaints == []
        assert {url.split("/")[2] for url in page.requested} == {address}
    page.get_by_text("The sidecar is not answering").wait_for()


def test_names_stay_text_after_a_refresh(visit, start_sidecar):
    sidecar = start_sidecar(baseline=f"old {MARKUP}")
    page = visit(sidecar.metrics)
    for tag, eps in ((f"old {MARKUP}", 0.02), (MARKUP, 0.3)):
        decisions = run(tag, 500, eps, selector=MARKUP)
        sidecar.monitor.extend(
            replace(each, target=f"search {MARKUP}", chosen=f"{each.chosen} {MARKUP}") for each in decisions
        )
    page.locator(".blame").wait_for()
    assert page.inner_text("h1") == f"{MARKUP} is blocked"
    assert page.locator("main img, main script").count() == 0
    assert page.complaints == []


def test_the_policy_stops_a_script_that_got_into_the_page(visit, sidecar):
    page = visit(sidecar.metrics)
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate("""() => {
            const script = document.createElement("script");
            script.textContent = "document.title = 'ran'";
            document.body.append(script);
        }""")
    assert page.title() == "pickwatch"


def is_in_view(page, text):
    box = page.get_by_text(text).bounding_box()
    return page.evaluate("scrollY") > 300 and 0 <= box["y"] < page.viewport_size["height"] - box["height"]


def test_a_selection_outlives_the_refresh_and_does_not_freeze_a_verdict(visit, start_sidecar):
    sidecar = start_sidecar(baseline="v1")
    sidecar.monitor.extend(run("v1", 1000, 0.02) + run("v2", 1000, 0.01))
    page = visit(sidecar.metrics, "/version?tag=v2")
    assert page.inner_text(".verdict") == "ALLOW"
    page.locator("h1").select_text()
    sidecar.monitor.extend(run("v2", 1000, 0.5, first=1000))
    page.locator(".block .verdict").wait_for()
    assert (page.evaluate("getSelection().toString()"), page.title()) == ("v2", "v2: BLOCK · pickwatch")


@pytest.fixture
def fleet(start_sidecar):
    sidecar = start_sidecar(baseline="v1")
    for at in range(12):
        for tag in ("v1", "v2", "v3", "v4"):
            eps = 0.5 if (at, tag) == (7, "v3") else 0.02
            sidecar.monitor.extend(run(tag, 100, eps, selector=f"agent-{at}/tool"))
    return sidecar


def test_many_series_are_a_short_table_that_filters_as_one_types_and_links_to_each(visit, fleet):
    page = visit(fleet.metrics)
    assert page.locator(".versions tbody tr").count() == 48
    assert page.evaluate("document.documentElement.scrollHeight") < 2300
    page.get_by_label("Filter").press_sequentially("agent-7 v3")
    page.locator("article").wait_for()
    page.wait_for_function("() => document.querySelectorAll('.versions tbody tr').length == 1")
    assert page.evaluate("[document.activeElement.value, location.search]") == ["agent-7 v3", "?q=agent-7+v3"]
    page.locator(".versions").get_by_role("link", name="v3").click()
    page.get_by_role("heading", name="v3 in agent-7/tool").wait_for()
    assert page.inner_text(".worse-targets tbody").split()[:2] == ["search", "refund"]
    assert page.complaints == []


@pytest.mark.parametrize(
    ("health", "notice"),
    [
        (Health("this replica is still catching up with Kafka", is_ready=False), "is not ready"),
        (Health("the cluster is 60 s behind Kafka"), "Every verdict is withheld"),
    ],
)
def test_doubt_replaces_the_verdicts_and_is_seen_wherever_the_page_is_scrolled(
    visit, fleet, monkeypatch, health, notice
):
    page = visit(fleet.metrics)
    page.locator("footer").scroll_into_view_if_needed()
    monkeypatch.setattr(Engine, "health", lambda _: health)
    page.get_by_text(health.doubt).wait_for()
    assert is_in_view(page, notice)
    assert (page.locator(".block, .allow").count(), page.title()) == (0, "No verdicts · pickwatch")


def test_a_page_whose_requests_hang_says_so_wherever_it_is_scrolled_and_recovers(browser, fleet):
    page, held = browser.new_page(), []
    page.clock.install()
    page.goto(f"http://{fleet.metrics}/")
    page.locator("footer").scroll_into_view_if_needed()
    page.route(f"http://{fleet.metrics}/", lambda route: held.append(route))
    page.clock.run_for(10_000)
    assert is_in_view(page, "This page is out of date")
    assert page.title() == "Out of date · pickwatch"
    for route in held:
        route.abort()
    page.unroute_all(behavior="wait")
    page.get_by_text("Live", exact=True).wait_for()
    page.close()


def test_it_refreshes_when_the_token_is_in_the_address(visit, start_sidecar):
    sidecar = start_sidecar(serving={"read_token": "secret"})
    page = visit(f"me:secret@{sidecar.metrics}")
    sidecar.monitor.extend(run("v1", 5, 0))
    page.locator("article").wait_for()


def luminance(colour):
    channels = [float(part) / 255 for part in colour.removeprefix("rgb(").removesuffix(")").split(",")]
    linear = [each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_and_has_contrast(visit, start_sidecar, scheme):
    sidecar = start_sidecar(baseline="v1", max_eps=0.1)
    sidecar.monitor.extend(run("v1", 900, 0.02) + run("x" * 300, 900, 0.3) + run("v3", 30, 0.04))
    page = visit(sidecar.metrics, color_scheme=scheme, viewport={"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    paper = luminance(page.eval_on_selector("article", "card => getComputedStyle(card).backgroundColor"))
    assert (paper > 0.5) == (scheme == "light")
    texts = "h1, .reason, .aside, .needed, .allow .verdict, td"
    for ink in page.eval_on_selector_all(texts, "all => all.map(each => getComputedStyle(each).color)"):
        darker, lighter = sorted([paper, luminance(ink)])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5
