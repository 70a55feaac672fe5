import json
import re

import pytest

from proxy.console.fields import FORMS
from proxy.server.live_settings import EDITABLE, LiveSettings
from proxy.server.services import Services
from proxy.settings import Sources
from proxy.simulator import Simulator
from tests.console import scenes
from tests.support.gateway import until
from tests.support.talk import HARD, Talk

SECRET = "sk-judge-0123456789"
JUDGE = {"verifier.model": "glm-5.3"}


@pytest.fixture
async def elsewhere():
    """Another provider."""
    sim = Simulator()
    async with sim.serve() as sim.url:
        yield sim


def test_the_forms_offer_every_setting_that_may_change():
    assert {field.name for form in FORMS.values() for field in form.fields} == EDITABLE


async def test_a_form_sent_as_it_came_stores_nothing(gateway, admin):
    page = await admin.get("/settings")
    for name in FORMS:
        assert "Saved." in (await admin.save(name, {}, page)).text
    assert gateway.services.live.stored == {}


async def test_a_change_reaches_the_next_request_another_replica_and_a_restart(gateway, admin):
    async with Services.open(gateway.services.sources) as replica:
        await admin.save("effort", {"effort.level": "max"})
        assert (await Talk(gateway, "chat").say("hi")).summary["tier"] == "max"
        await until(lambda: replica.settings.effort.level == "max")
    await gateway.restart()
    assert gateway.services.settings.effort.level == "max"


async def test_reset_goes_back_for_one_form_only(gateway, admin):
    await admin.save("gate", {"verifier.enabled": None, "verifier.threshold": " 0.9\xa0"})
    await admin.save("badge", {"badge.link": "on"})
    assert gateway.services.live.stored == {"verifier.enabled": False, "verifier.threshold": 0.9, "badge.link": True}
    await admin.save("gate", {"action": "reset"})
    assert gateway.services.live.stored == {"badge.link": True}


async def test_an_old_form_does_not_undo_anothers_change(gateway, admin):
    old = await admin.get("/settings")
    await admin.save("gate", {"verifier.mode": "strict"})
    await admin.save("gate", {"verifier.threshold": "0.8"}, old)
    assert gateway.services.live.stored == {"verifier.mode": "strict", "verifier.threshold": 0.8}


async def test_a_bad_value_is_named_kept_in_the_form_and_changes_nothing(gateway, admin):
    for form, changes, cause in (
        ("gate", {"verifier.mode": "strict", "verifier.threshold": "1.5"}, "verifier.threshold"),
        ("gate", {"verifier.threshold": "0,7"}, "verifier.threshold"),
        ("gate", {"verifier.threshold": "nan"}, "verifier.threshold"),
        ("gate", {"verifier.max_rounds": ""}, "verifier.max_rounds"),
        ("effort", {"effort.floor": "max", "effort.ceiling": "low"}, "above ceiling"),
        ("scorer", {"effort.scorer": "llm"}, "needs scorer_model"),
        ("judge", {"verifier.base_url": "localhost:1"}, "must be a URL"),
        ("judge", {"verifier.model": "a\x00b"}, "invisible character"),
    ):
        page = await admin.save(form, changes)
        assert (page.status, cause in page.html.partition('role="alert"')[2].partition("</p>")[0]) == (400, True)
        assert changes.items() <= page.forms[form].items()
    assert gateway.services.live.stored == {}


async def test_a_refused_form_saves_all_its_edits_once_it_is_corrected(gateway, admin):
    refused = await admin.save("gate", {"verifier.mode": "strict", "verifier.threshold": "7"})
    assert refused.by_id("verifier.threshold")["aria-invalid"] == "true"
    await admin.save("gate", {"verifier.threshold": "0.7"}, refused)
    assert gateway.services.live.stored == {"verifier.mode": "strict", "verifier.threshold": 0.7}


@pytest.mark.settings({"verifier.mode": "strict", "verifier.enabled": True})
async def test_a_value_from_a_flag_is_locked(gateway, admin):
    page = await admin.get("/settings")
    assert ("disabled" in page.by_id("verifier.mode"), page.text.count("locked")) == (True, 2)
    refused = await admin.save("gate", {"verifier.mode": "manual"})
    assert (refused.status, "fixed by a flag" in refused.text) == (400, True)
    await admin.save("gate", {"verifier.threshold": "0.8"})
    assert gateway.services.live.stored == {"verifier.threshold": 0.8}


async def test_a_key_is_used_and_never_shown(gateway, admin, guest):
    pages = [await admin.save("judge", JUDGE | {"verifier.api_key": SECRET})]
    pages.append(await admin.save("judge", {"verifier.api_key": SECRET, "verifier.concurrency": "0"}))
    pages.append(await admin.save("judge", {"verifier.effort": "high", "action": "test"}))
    assert "The judge works." in pages[-1].text
    assert {(seen.key, seen.body["model"]) for seen in gateway.sim.requests} == {(SECRET, "glm-5.3")}
    assert SECRET not in "".join(page.html for page in (*pages, await guest.get("/settings")))
    await admin.save("judge", {"remove:verifier.api_key": "on"})
    assert gateway.services.settings.verifier.api_key is None


@pytest.mark.settings({"verifier.base_url": f"http://127.0.0.1:1/v1?key={SECRET}"})
async def test_an_addresss_query_is_for_admins(admin, guest):
    assert [SECRET in (await each.get("/settings")).html for each in (admin, guest)] == [True, False]


async def test_a_new_address_gets_neither_the_stored_key_nor_the_callers(gateway, admin, elsewhere):
    await admin.save("judge", JUDGE | {"verifier.api_key": SECRET})
    page = await admin.save("judge", {"verifier.base_url": elsewhere.url})
    assert "so it was deleted" in page.text
    await admin.get("/models")
    await admin.save("judge", {"action": "test"})
    await scenes.rejected_once(gateway)
    assert len(elsewhere.requests) > 2
    assert {seen.key for seen in elsewhere.requests} == {""}
    await admin.save("judge", {"verifier.base_url": ""})
    assert gateway.services.settings.verifier.api_key is None


async def test_a_key_typed_into_an_old_form_goes_to_the_address_on_that_form(gateway, admin, elsewhere):
    old = await admin.get("/settings")
    await admin.save("judge", JUDGE | {"verifier.base_url": elsewhere.url})
    await admin.save("judge", JUDGE | {"verifier.api_key": SECRET, "action": "test"}, old)
    assert (elsewhere.requests, gateway.sim.requests[0].key) == ([], SECRET)


@pytest.mark.settings({"verifier.api_key": SECRET})
async def test_a_key_from_the_environment_stays_with_its_address(gateway, admin, elsewhere):
    await admin.save("judge", JUDGE | {"verifier.base_url": elsewhere.url, "action": "test"})
    assert {seen.key for seen in elsewhere.requests} == {""}
    assert "The configured key is for another address" in (await admin.get("/settings")).text
    await admin.save("judge", {"verifier.base_url": "", "action": "test"})
    assert {seen.key for seen in gateway.sim.requests} == {SECRET}


@pytest.mark.parametrize("prefix", ["verifier.", "effort.scorer_"])
async def test_a_key_stays_behind_when_the_model_or_the_file_moves_its_host(records, prefix):
    def live_with(port):
        other = {"url": "http://127.0.0.1:2/v1", "models": ["other"]}
        return LiveSettings(
            Sources(file={"upstreams": {"a": {"url": f"http://127.0.0.1:{port}"}, "b": other}}), records
        )

    def has_key(live):
        return bool(live.current.verifier.api_key or live.current.effort.scorer_api_key)

    live, moved = live_with(1), live_with(3)
    await live.update({f"{prefix}model": "m", f"{prefix}api_key": SECRET})
    await moved.refresh()
    assert (has_key(live), has_key(moved)) == (True, False)
    await live.update({f"{prefix}model": "other"})
    assert (has_key(live), SECRET in str(live.stored)) == (False, False)


async def test_stored_values_that_no_longer_fit_the_file_are_set_aside_until_reset(records):
    await LiveSettings(Sources(), records).update({"effort.floor": "max"})
    live = LiveSettings(Sources(file={"effort": {"ceiling": "low"}}), records)
    await live.refresh()
    assert (live.current.effort.floor, "above ceiling" in live.fault) == ("low", True)
    await live.reset(["effort.floor"])
    assert (live.stored, live.fault) == ({}, "")


async def test_models_are_listed_from_the_judges_provider(gateway, admin, elsewhere):
    await admin.save("judge", {"verifier.base_url": elsewhere.url, "verifier.api_key": SECRET})
    listing = json.loads((await admin.get("/models")).html)
    assert ("glm-5.3" in listing["models"], listing["faults"]) == (True, [])
    assert ([seen.key for seen in elsewhere.requests], gateway.sim.requests) == ([SECRET], [])


async def test_a_failed_test_of_the_judge_says_why(gateway, admin):
    assert "Name a model first" in (await admin.save("judge", {"action": "test"})).text
    page = await admin.save("judge", JUDGE | {"verifier.base_url": f"{gateway.url}/typo", "action": "test"})
    assert re.search("The test failed.{0,200}404", page.text)
    assert "HTTP 404" in (await admin.get("/models")).html
    await gateway.rows()
    assert "Point an agent here" in (await admin.get("")).text


@pytest.mark.settings({"effort.scorer": "llm", "effort.scorer_model": "glm-5.3"})
async def test_the_score_box_asks_no_model(gateway, guest):
    easy, hard = [(await guest.post("/score", {"prompt": prompt})).text for prompt in ("hi", HARD)]
    assert ("low Score" in easy, "max Score" in hard, gateway.sim.requests) == (True, True, [])
