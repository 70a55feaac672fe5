"""The console in Chromium, found on PATH. Any error in the browser's log fails the test."""

import re
import shutil
import time

import pytest
from playwright.async_api import async_playwright, expect

from proxy.console import sign_in_link
from proxy.console.pages.timeline import PAGE
from tests.console import scenes
from tests.support.metering import call
from tests.support.talk import HARD

pytestmark = pytest.mark.external
expect.set_options(timeout=20_000)
UPDATE_MS = 70_000  # an update takes five seconds, and up to a minute on a busy machine


@pytest.fixture
async def page(gateway):
    """Signed in as an admin."""
    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on PATH."
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page, errors = await browser.new_page(base_url=gateway.url, locale="en-GB", timezone_id="Asia/Tokyo"), []
        page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda request: request.url.startswith(gateway.url) or errors.append(request.url))
        await page.goto(await sign_in_link(gateway.services, gateway.url))
        yield page
        await browser.close()
    assert errors == []


@pytest.mark.settings({"badge.link": True})
async def test_a_badges_link_scrolls_to_its_reply_even_on_an_earlier_page(gateway, page):
    heard = await scenes.rejected_once(gateway)
    link, reply = re.search(r"\]\((\S+)\)$", heard.text)[1], page.locator("article:target")
    await page.set_viewport_size({"width": 1000, "height": 400})
    for later in (0, 2 * PAGE):
        caller = (await gateway.rows())[0].caller
        await scenes.metered(gateway, scenes.long_session(later, time.time(), caller=caller))
        await page.goto("/console/keys")
        await page.goto(link, wait_until="commit")
        await expect(reply).to_have_id(f"r-{heard.summary['request_id']}")
        await expect(reply.get_by_text("Step 5")).to_be_in_viewport()
        assert await page.evaluate("scrollY") > 0


@pytest.mark.settings({"upstreams.default.api_key": "sk-the-servers-own"})
async def test_the_next_gate_uses_the_judge_picked_from_the_upstreams_list(gateway, page):
    await page.get_by_role("link", name="Settings").click()
    await expect(page.locator("#models option", has_text="glm-5.3").first).to_be_attached()
    await page.locator("#judge").get_by_label("Model").fill("glm-5.3")
    await page.get_by_role("button", name="Save and test the judge").click()
    await expect(page.get_by_text("The judge works.")).to_be_in_viewport()
    gateway.sim.requests.clear()
    await scenes.rejected_once(gateway)
    assert {seen.body["model"] for seen in gateway.sim.requests if seen.is_judge} == {"glm-5.3"}
    await page.goto("/console/sessions/s1")
    await expect(page.locator(".gate").first).to_contain_text("judge glm-5.3")


async def test_a_dispute_is_settled_by_keyboard(gateway, page):
    await scenes.proposal(gateway, ("camel", "camel"))
    await page.goto("/console/taste")
    await page.get_by_role("radio", name="snake").focus()
    for key in ("ArrowUp", "ArrowUp", "Tab", *"Clearer.", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.get_by_text("Revision 1 is ratified")).to_be_visible()
    assert [rule.selected for rule in await gateway.services.taste.rules_in_force("code")] == ["camel"]


@pytest.mark.settings(scenes.KEEP_TEXT)
async def test_markup_stays_text_and_every_page_fits_a_phone(gateway, page):
    text = scenes.MARKUP + "W" * 40
    await page.set_viewport_size({"width": 340, "height": 700})
    for path in await scenes.everything(gateway, text):
        await page.goto(f"/console{path}")
        if path == "/settings":
            await expect(page.locator("#scorer").get_by_label("Model")).to_have_value(text)
        else:
            await expect(page.locator("main")).to_contain_text(text)
        await expect(page.locator("main img, main script")).to_have_count(0)
        assert (path, await page.evaluate("document.documentElement.scrollWidth")) == (path, 340)


async def test_the_overview_comes_alive_and_its_charts_answer_the_keyboard(gateway, page):
    await expect(page.get_by_text("Waiting for the first request")).to_be_visible()
    await scenes.metered(gateway, [call(cost=2)])
    await expect(page.locator(".big").first).to_have_text("$2.00", timeout=UPDATE_MS)
    await page.locator(".chart").first.press("ArrowLeft")
    await expect(page.locator("output").first).to_contain_text("$2.00")
    await expect(page.locator("main")).not_to_contain_text("UTC")


async def test_an_update_keeps_what_the_reader_opened(gateway, page):
    await scenes.rejected_once(gateway)
    await page.goto("/console/sessions/s1")
    summary = page.get_by_text("Feedback sent to the model")
    await summary.click()
    await scenes.metered(gateway, [call(caller=(await gateway.rows())[0].caller, turn=2)])
    await expect(page.get_by_role("heading", name="Turn 2")).to_be_attached(timeout=UPDATE_MS)
    await expect(summary).to_be_focused()
    await expect(page.get_by_text("Automated check")).to_be_visible()


async def test_a_prompt_is_scored_as_it_is_typed(page):
    await page.goto("/console/settings")
    for prompt, tier in (("hi", "low"), (HARD, "max")):
        await page.get_by_label("Score a prompt").fill(prompt)
        await expect(page.locator("#score .keyed")).to_have_text(tier)


async def test_a_key_is_made_copied_and_revoked(gateway, page):
    await page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    await page.goto("/console/keys")
    await page.get_by_label("Name").fill("ci")
    await page.get_by_role("button", name="Create key").click()
    await page.wait_for_load_state()
    await page.get_by_role("button", name="Copy").click()
    secret = await page.evaluate("navigator.clipboard.readText()")
    assert (await gateway.services.identify({"x-effortgate-key": secret})).name == "ci"
    await page.get_by_role("button", name="Revoke ci").click()
    await page.get_by_role("button", name="Revoke it").click()
    await expect(page.get_by_text("revoked", exact=True)).to_be_visible()
