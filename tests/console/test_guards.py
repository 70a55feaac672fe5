import time
from html import unescape

import pytest

from proxy.console import sign_in_link
from tests.console import scenes
from tests.support.access import outage
from tests.support.talk import PATHS, request_body

GATE_OFF = {"form": "gate", "was:verifier.enabled": "on"}
ADMIN_KEY = "eg-" + "a" * 24


def gate_is_on(gateway):
    return gateway.services.settings.verifier.enabled


async def test_the_link_signs_in_one_browser_once(gateway, visitor):
    link, first, second = await sign_in_link(gateway.services, ""), await visitor(), await visitor()
    cookie = (await first.get(link, allow_redirects=False)).headers["set-cookie"]
    assert all(part in cookie for part in ("HttpOnly", "SameSite=lax", "Path=/console"))
    assert "console link admin" in (await first.get(link)).text
    refused = await second.get(link)
    assert (refused.status, "used already" in refused.text) == (401, True)


@pytest.mark.parametrize(("role", "status"), [(None, 401), ("agent", 403), ("arbiter", 403)])
async def test_only_an_admin_changes_settings_and_keys(gateway, visitor, role, status):
    victim, them = await visitor("agent", name="victim"), await visitor(role)
    changes = [("/settings", GATE_OFF), ("/keys", {"name": "mine"}), ("/keys/revoke", {"id": victim.key.id})]
    for path, form in [*changes, ("/sign-out", {"everyone": ""})]:
        assert (await them.send(path, form)).status == status
    assert (await them.get("/models")).status == status
    assert gate_is_on(gateway)
    keys = await gateway.services.access.list_keys()
    assert {key.name for key in keys if not key.revoked_at} == {"victim", role or "victim"}


async def test_a_form_needs_its_own_sign_ins_token(gateway, admin, visitor):
    others = (await (await visitor("admin")).get("/settings")).forms["gate"]["csrf"]
    for token in ({}, {"csrf": "é"}, {"csrf": others}):
        assert (await admin.post("/settings", GATE_OFF | token)).status == 403
    assert gate_is_on(gateway)
    await admin.send("/settings", GATE_OFF)
    assert not gate_is_on(gateway)


@pytest.mark.parametrize("header", [{"sec-fetch-site": "same-site"}, {"origin": "http://127.0.0.1:1"}])
async def test_a_form_from_another_local_site_is_refused(gateway, admin, header):
    form = (await admin.get("/settings")).forms["gate"] | {"verifier.mode": "manual"}
    assert (await admin.post("/settings", form, headers=header)).status == 403
    assert gateway.services.settings.verifier.mode == "smart"


async def test_a_sign_in_ends_with_sign_out_or_its_key(gateway, admin, visitor):
    leaver, revoked, other = [await visitor("admin", name=name) for name in ("leaver", "revoked", "other")]
    cookies = {cookie.key: cookie.value for cookie in leaver.http.cookie_jar}
    await leaver.send("/sign-out", {})
    assert (await leaver.get("/keys", cookies=cookies)).status == 401
    await gateway.services.access.revoke_key("revoked")
    assert [(await each.get("/keys")).status for each in (revoked, other)] == [401, 200]
    await admin.send("/sign-out", {"everyone": ""})
    assert (await other.get("/keys")).status == 401


@pytest.mark.settings({"admin_key": ADMIN_KEY})
async def test_a_sign_in_outlives_a_restart_but_not_a_new_admin_key(gateway, guest):
    await guest.post("/sign-in", {"key": f" {ADMIN_KEY}\r\n"})
    (cookie,) = guest.http.cookie_jar
    for key, status in ((ADMIN_KEY, 200), (ADMIN_KEY + "b", 401)):
        await gateway.restart({"admin_key": key})
        cookies = {f"effortgate{gateway.url.rpartition(':')[2]}": cookie.value}
        assert (await gateway.http.get("/console/keys", cookies=cookies)).status == status


@pytest.mark.settings({"host": "0.0.0.0", "admin_key": ADMIN_KEY})  # the fixture still listens on loopback alone
async def test_beyond_loopback_every_page_asks_for_a_key_and_then_opens(guest):
    for path in ("", "/sessions/s1", "/taste", "/settings", "/sessions?tier=max"):
        door = await guest.get(path)
        assert door.status == 401
    assert (await guest.post("/score", {"prompt": "hi"})).status == 401
    for wrong in ("sk-provider", "eg-unknown"):
        door = await guest.post("/sign-in", door.forms["/console/sign-in"] | {"key": wrong})
        assert (door.status, wrong in door.html) == (401, False)
    page = await guest.post("/sign-in", door.forms["/console/sign-in"] | {"key": ADMIN_KEY})
    assert (page.status, page.url.path_qs) == (200, "/console/sessions?tier=max")


@pytest.mark.settings({"admin_key": ADMIN_KEY})
async def test_signing_in_never_leads_out_of_the_console(guest):
    for wanted in ("//127.0.0.1:1", "/console@x", "/v1/models", "/console/a\nb", "/console/sign-in?token=x"):
        page = await guest.post("/sign-in", {"key": ADMIN_KEY, "next": wanted}, allow_redirects=False)
        assert page.headers["location"] == "/console"


@pytest.mark.settings(scenes.KEEP_TEXT)
async def test_markup_stays_text_and_no_page_needs_inline_code(gateway, admin):
    for path in await scenes.everything(gateway, scenes.MARKUP):
        page = await admin.get(path)
        assert (path, page.status, scenes.MARKUP in unescape(page.html)) == (path, 200, True)
        policy = page.headers["content-security-policy"]
        assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)
        for tag, attributes in page.elements:
            assert not [name for name in attributes if name == "style" or name.startswith("on")]
            assert tag not in ("script", "img") or attributes["src"].startswith("/console/static/")


async def test_markup_in_a_session_id_or_a_filter_stays_text(gateway, guest):
    odd = f"a/b?c#d%20{scenes.MARKUP}"
    await scenes.metered(gateway, scenes.long_session(1, time.time(), session=odd, agent=odd, caller=odd))
    listing = await guest.get("/sessions", params={"prefix": odd, "agent": odd, "caller": odd})
    page = await guest.get(next(each["href"] for _, each in listing.elements if each.get("class") == "id clipped"))
    assert (page.status, odd in page.text) == (200, True)
    assert "<script>" not in listing.html + page.html


async def test_bad_input_gets_a_page_that_names_the_cause(gateway, admin):
    for path, status, cause in (
        ("?period=decade", 400, "period must be one of"),
        ("/sessions?page=-1", 400, "page must be a whole number"),
        ("/sessions?page=99999999999", 400, "page must be a whole number"),
        ("/sessions?page=9999999", 200, "No session matches"),
        ("/sessions?tier=huge", 400, "tier"),
        ("/sessions?model=%00", 400, "NUL"),
        ("/sessions/%ff", 404, "no such session"),
        ("/taste/rules/p_1", 404, "no proposal"),
        ("/nothing", 404, "no such page"),
    ):
        page = await admin.get(path)
        assert (path, page.status, cause in page.text) == (path, status, True)
    for body, status, cause in ((b"a=%ff", 400, "not UTF-8"), (b"a" * 2**20 + b"a", 413, "is over")):
        page = await admin.post("/score", body.decode())
        assert (page.status, cause in page.text) == (status, True)


async def test_a_database_outage_is_a_page_and_traffic_goes_on(gateway, admin):
    with outage(gateway.services.database):
        page = await admin.get("")
        assert (page.status, "database is unavailable" in page.text) == (503, True)
        assert (await gateway.post(PATHS["chat"], request_body("chat"))).status == 200
    assert (await admin.get("")).status == 200
