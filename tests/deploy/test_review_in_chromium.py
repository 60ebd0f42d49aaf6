"""The review page in a real browser. PICKWATCH_SCREENSHOTS names a folder for a picture of each state."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.deployment import running
from support.judges import write_jsonl
from support.review import Reviewer, record, review_process, reviewing, scripted_judge, write_pairs
from support.servers import PICKWATCH, pickwatch, sidecar_process

pytestmark = pytest.mark.peers
BROKEN, FIXED = (["search"], ["refund"]), (["refund"], ["search"])
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7 * 7 }}'
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    def visit(address, **options):
        page = browser.new_page(**options)
        page.set_default_timeout(15_000)
        page.complaints, page.requested = [], []
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("pageerror", lambda error: page.complaints.append(error.message))
        page.on("request", lambda request: page.requested.append(request.url))
        page.goto(address)
        page.locator("main:visible").wait_for()
        return page

    yield visit
    for context in browser.contexts:
        context.close()


def shot(page, name):
    if folder := os.environ.get("PICKWATCH_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"review-{name}.png", full_page=True)


def after(page, act):
    """Does something that saves, and waits until the page shows a verdict that takes it in."""
    with page.expect_response(re.compile("/(answer|undo)$")):
        act()
    page.locator("body:not([aria-busy=true])").wait_for()


def press(page, key):
    after(page, lambda: page.keyboard.press(key))


def key_of(page, name):
    return page.locator("#picks button", has=page.get_by_text(name, exact=True)).get_attribute("data-key")


def finish(page, right=lambda page: "search"):
    while page.locator("#item").is_visible():
        press(page, key_of(page, right(page)))


def targets(folder):
    return [json.loads(line)["target"] for line in (folder / "labels.jsonl").read_text().splitlines()]


def test_keys_alone_reach_block_and_nothing_is_revealed_before_an_answer(visit, tmp_path):
    _, *flags = write_pairs(tmp_path, [BROKEN] * 30)
    with scripted_judge() as judge:
        pickwatch("judge", tmp_path, *flags, "--endpoint", judge.url)
    with reviewing(tmp_path) as address:
        page = visit(address)
        shot(page, "first")
        assert not re.search("old-tag|new-tag|judge:|scripted", page.content())
        assert "Pay back a customer" in page.inner_text("#picks")

        asked = page.inner_text("#messages")
        press(page, key_of(page, "search"))
        assert page.inner_text("#last").strip() == (
            "By your last answer: old-tag picked search, right (the judge: 10% wrong)."
            " new-tag picked refund, wrong (the judge: 90% wrong)."
        )
        assert page.inner_text("#messages") != asked
        shot(page, "answered")
        press(page, "u")
        assert (page.inner_text("#messages"), targets(tmp_path)) == (asked, [])

        for key in "bnc":
            press(page, key)
        assert "-tag" not in page.inner_text("#last")
        shot(page, "left-open")
        page.keyboard.type("tperson")  # in a description
        shot(page, "search")
        press(page, "Enter")
        page.keyboard.type("/e")
        page.keyboard.press("ArrowDown")
        press(page, "Enter")
        page.keyboard.type("tzzz")
        shot(page, "search-empty")
        for key in ("Enter", "Escape"):
            page.keyboard.press(key)
        assert targets(tmp_path) == [["refund", "search"], [], None, "escalate", "refund"]

        assert 0 < page.locator("#bar").evaluate("bar => bar.position") < 1
        finish(page)
        shot(page, "block")
        assert page.inner_text("#headline") == "new-tag is blocked. You can stop."
        assert page.locator("#bar").evaluate("bar => bar.position") == 1
        assert re.search(
            r"search was missed \d+ times.*lamp.*went to refund", page.inner_text("#skills"), re.S
        )
        answers = len(targets(tmp_path))
        page.keyboard.press("1")  # a key too many answers nothing unseen
        page.keyboard.press("k")
        assert "you can stop" in page.inner_text("#count")
        shot(page, "past-the-verdict")
        press(page, key_of(page, "search"))
        assert len(targets(tmp_path)) == answers + 1
    assert page.complaints == []
    assert all(url.startswith(address) for url in page.requested)


def test_what_was_left_open_holds_allow_until_it_is_looked_at_again(visit, tmp_path):
    write_pairs(tmp_path, [FIXED] * 5, alike=240)
    with reviewing(tmp_path) as address:
        page = visit(address, color_scheme="dark")
        for _ in range(5):
            press(page, "c")
        assert page.inner_text("#verdict") == "NEED MORE DATA"
        shot(page, "no-verdict")
        page.keyboard.press("a")
        page.locator("#item").wait_for()
        finish(page)
        assert (page.inner_text("#headline"), page.title()) == (
            "new-tag may ship. You can stop.",
            "ALLOW · pickwatch review",
        )
        shot(page, "allow")
    page.get_by_text("is not answering").wait_for()
    assert not re.search("ALLOW|may ship", page.inner_text("body") + page.title())
    shot(page, "stopped-at-the-end")


def test_a_reload_a_held_key_a_second_reviewer_and_a_kill_lose_and_double_nothing(visit, tmp_path):
    with review_process(*write_pairs(tmp_path, [BROKEN, FIXED] * 20)) as process:
        page, other = visit(process.address), visit(process.address)
        assert page.inner_text("#messages") != other.inner_text("#messages")
        other.close()
        after(page, lambda: page.keyboard.down("b"))
        page.keyboard.down("b")  # the keyboard repeats it
        page.keyboard.up("b")
        after(page, lambda: page.dblclick("#both", delay=150))
        asked = page.inner_text("#messages")
        page.reload()
        page.locator("#item").wait_for()
        assert (page.inner_text("#messages"), len(targets(tmp_path))) == (asked, 2)
        press(page, "u")

        with page.expect_request("**/look") as look:
            pass
        Reviewer(process.address, "bob").answer("nothing", key=look.value.post_data_json["key"])
        press(page, "b")
        assert "Someone answered that one first" in page.inner_text("#notice")
        assert targets(tmp_path) == [["refund", "search"], []]
        shot(page, "answered-by-another")
    asked = page.inner_text("#messages")
    page.keyboard.press("n")
    page.get_by_text("That was not saved").wait_for()
    assert page.inner_text("#messages") == asked
    shot(page, "not-saved")


def test_an_answer_outlives_a_kill_and_the_command_ends_with_the_verdict(tmp_path):
    _, *flags = write_pairs(tmp_path, [BROKEN] * 30)
    logs = tmp_path / "before.jsonl", tmp_path / "after.jsonl"
    with review_process(*logs, *flags) as process:
        ann = Reviewer(process.address)
        following = ann.post("answer", choice="tool", tool="search").json()["key"]
    with review_process(*logs, *flags) as process:
        ann = Reviewer(process.address)
        assert (ann.state["key"], ann.state["progress"]["answered"]) == (following, 1)
        ann.finish()
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), "BLOCK" in process.stderr.read()) == (0, True)


def test_recorded_text_stays_text(visit, tmp_path):
    said = [{"role": MARKUP, "content": MARKUP}, {"role": "user", "content": MARKUP}]
    write_pairs(tmp_path, [(["search"], [MARKUP])] * 14, inputs=said, tools={MARKUP: MARKUP})
    after_log = tmp_path / "after.jsonl"
    after_log.write_text(after_log.read_text().replace('"new-tag"', json.dumps(MARKUP)))
    with reviewing(tmp_path) as address:
        page = visit(address)
        shot(page, "markup")
        assert page.inner_text(".request .text") == MARKUP
        finish(page)
        assert page.inner_text("#headline").startswith(MARKUP)
        assert page.locator("body img, body script").count() == 1  # the logo
        assert (page.complaints, page.title()) == ([], "BLOCK · pickwatch review")
        assert all(url.startswith(address) for url in page.requested)
        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>'")


def luminance(colour):
    channels = [float(part) / 255 for part in re.findall(r"[\d.]+", colour)]
    linear = [each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize(
    ("name", "options"), [("desk", {}), ("phone", PHONE), ("dark-phone", PHONE | {"color_scheme": "dark"})]
)
def test_200_messages_and_300_tools_fit(visit, tmp_path, name, options):
    said = [{"role": "system", "content": "You are a careful assistant. " * 80}]
    said += [{"role": ("user", "assistant")[at % 2], "content": f"Turn {at}."} for at in range(188)]
    said += [{"role": "user", "content": "Find me a lamp like the one in my last order."}]
    for at in range(5):
        call = {"function": {"name": f"tool_{at}", "arguments": '{"page": 1}'}}
        said += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "x" * 900}]
    tools = {f"tool_{at}": f"Does job {at} of the warehouse. " * 6 for at in range(299)} | {"y" * 90: ""}
    write_pairs(tmp_path, [(["tool_7"], ["tool_7", "y" * 90])] * 3, alike=3, inputs=said, tools=tools)
    with reviewing(tmp_path) as address:
        page = visit(address, **options)
        shot(page, f"long-{name}")
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
        assert page.evaluate("document.documentElement.scrollHeight") < 3 * page.viewport_size["height"]
        assert page.inner_text(".request .text").startswith("Find me a lamp")
        page.get_by_text("189 earlier messages").press("Enter")
        page.get_by_text("Turn 187.").wait_for()

        paper = luminance(page.eval_on_selector(".card", "card => getComputedStyle(card).backgroundColor"))
        assert (paper < 0.5) == ("dark" in name)
        texts = "h1, h2, .aside, .description, .role, summary, button, #count"
        for ink in set(
            page.eval_on_selector_all(texts, "all => all.map(each => getComputedStyle(each).color)")
        ):
            darker, lighter = sorted([paper, luminance(ink)])
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5

        page.fill("#search", "tool_29")
        option = page.get_by_role("option").first
        after(page, option.tap if options else option.click)
        assert (targets(tmp_path), page.evaluate("scrollY")) == (["tool_29"], 0)


def test_a_canary_is_labelled_pick_by_pick_and_answers_outlast_its_sidecar(visit, tmp_path):
    calls = tmp_path / "calls"
    with sidecar_process("--record", calls, "--state", "memory", "--baseline", "v1") as sidecar:
        record(sidecar, "v1", 30)
        record(sidecar, "v2", 30, lambda *_: "escalate")
        with reviewing(tmp_path, sidecar=sidecar, recording=calls, tag="v2") as address:
            page = visit(address)
            assert page.inner_text("#ask") == "Is this the right next step?"
            shot(page, "one-pick")
            press(page, "1")
            assert sum(each["counted"] for each in sidecar.series().values()) == 1
            sidecar.process.kill()
            page.keyboard.press("n")
            page.get_by_text("Answers are still saved").wait_for()
            shot(page, "sidecar-away")
    assert len(targets(tmp_path)) == 2


def test_a_missing_conversation_is_said_to_be_missing(visit, tmp_path):
    write_pairs(tmp_path, [(["search"], [])] * 3, alike=3)
    write_jsonl(tmp_path / "queries.jsonl", [{"query_id": "other", "input": "?"}])
    with reviewing(tmp_path) as address:
        page = visit(address)
        assert "does not have this query_id" in page.inner_text("#messages")
        shot(page, "missing")


def test_a_person_can_reach_the_demos_verdict(visit):
    with running(*PICKWATCH, "demo", "--keep", stdout=subprocess.PIPE, text=True) as demo:
        line = next(line for line in demo.stdout if line.startswith("Review page:"))
        page = visit(line.split()[-1])
        shot(page, "demo")
        old = page.locator("#picks .name").filter(has_not_text=re.compile("lookup_order|void_invoice"))
        finish(page, lambda _: old.inner_text())
        assert page.inner_text("#verdict") == "BLOCK"
        shot(page, "demo-block")
        page.set_viewport_size(PHONE["viewport"])
        shot(page, "demo-block-phone")
