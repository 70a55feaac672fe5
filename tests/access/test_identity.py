import asyncio
import hashlib

import pytest
from pydantic import SecretStr
from sqlalchemy import select

from proxy.access import Access, KeySpec
from proxy.access.access import GRACE_SECONDS
from proxy.conversation.caller import Caller
from proxy.errors import Refusal, SettingsError, StoreUnavailable
from proxy.settings import Settings
from proxy.store.database import Database
from proxy.store.migrate import migrate
from proxy.store.records import Records
from proxy.store.tables.access import keys
from tests.support.access import outage, statements


async def status(access, headers, key_required=False):
    with pytest.raises(Refusal) as caught:
        await access.identify(headers, key_required=key_required)
    return caught.value.status


async def test_a_key_works_in_each_header_and_at_once_on_another_replica(access, replica):
    key, secret = await access.create_key(KeySpec(name="ci", role="arbiter", domain=" UI "))
    for headers in (
        {"authorization": f"Bearer {secret}"},
        {"authorization": f"bearer  {secret} "},
        {"x-api-key": secret},
        {"x-effortgate-key": secret, "authorization": "Bearer sk-provider", "x-market-client": "someone else"},
    ):
        assert await replica.identify(headers, key_required=True) == Caller(key.id, "ci", "arbiter", "ui")


async def test_only_a_digest_is_stored(access, database):
    _, secret = await access.create_key(KeySpec(name="ci"))
    assert secret[3:] not in str(database.run(lambda connection: connection.execute(select(keys)).all()))


async def test_a_wrong_key_is_refused_even_where_none_is_needed(access, holder):
    _, good = await holder()
    assert await status(access, {"authorization": "Bearer eg-wrong"}) == 401
    assert await status(access, {"x-effortgate-key": "sk-no-prefix"}) == 401
    assert await status(access, good | {"authorization": "Bearer eg-wrong"}) == 401


async def test_a_provider_key_is_not_enough_where_a_key_is_required(access):
    assert await status(access, {"authorization": "Bearer sk-1"}, key_required=True) == 401


async def test_revocation_reaches_another_replica_by_itself(access, replica, holder):
    caller, headers = await holder()
    await replica.identify(headers, key_required=True)
    await access.revoke_key("robot")
    assert await status(access, headers) == 401
    async with asyncio.timeout(30):
        while replica.active(caller.id):
            await asyncio.sleep(0.05)
    assert await status(replica, headers) == 401


async def test_a_provider_key_has_one_id_in_any_header_and_on_any_replica(access, replica):
    forms = [{"authorization": "Bearer sk-1"}, {"x-api-key": "sk-1"}, {"api-key": "sk-1"}, {"x-goog-api-key": "sk-1"}]
    forms.append(forms[0] | forms[1])
    callers = {await each.identify(form, key_required=False) for form in forms for each in (access, replica)}
    assert [caller.role for caller in callers] == [None]
    assert hashlib.sha256(b"sk-1").hexdigest()[:12] not in callers.pop().id


async def test_a_shared_placeholder_does_not_merge_two_callers(access):
    pairs = [{"authorization": "Bearer unused", "x-api-key": key} for key in ("sk-1", "sk-2")]
    assert len({await access.identify(pair, key_required=False) for pair in pairs}) == 2


async def test_another_installation_hashes_differently(access, tmp_path):
    settings = Settings(data_dir=tmp_path / "other")
    database = Database(settings)
    migrate(database)
    other = await Access.open(database, Records(database), settings)
    assert len({await each.identify({"x-api-key": "sk-1"}, key_required=False) for each in (access, other)}) == 2
    await other.close()
    database.close()


async def test_a_self_reported_name_proves_nothing(access):
    named = await access.identify({"x-market-client": "admin"}, key_required=False)
    assert (named.name, named.role) == ("admin", None)
    assert named.id == (await access.identify({}, key_required=False)).id


async def test_an_admin_key_can_be_supplied(access, database, records, settings):
    assert not await access.has_keys()
    secret = "eg-" + "a1" * 16
    supplied = await Access.open(database, records, settings.model_copy(update={"admin_key": SecretStr(secret + "\n")}))
    caller = await supplied.identify({"x-api-key": secret}, key_required=True)
    assert caller.role == "admin" and await supplied.has_keys()
    assert (supplied.active(caller.id), access.active(caller.id)) == (caller, None)
    await supplied.close()


@pytest.mark.parametrize("secret", ["eg-short", "x" * 60, "eg-" + "two words " * 5])
async def test_a_weak_admin_key_says_how_to_make_one(database, records, settings, secret):
    with pytest.raises(SettingsError, match="openssl rand") as caught:
        await Access.open(database, records, settings.model_copy(update={"admin_key": SecretStr(secret)}))
    assert secret not in caught.value.message


async def test_a_key_without_limits_costs_no_database_trip(access, holder, database):
    _, headers = await holder(models=["m*"])
    with statements(database) as seen:
        caller = await access.identify(headers, key_required=True)
        await access.admit(caller, "model")
        await (await access.reserve(caller, None)).settle(1)
    assert seen == []


async def test_known_keys_outlast_an_outage_for_a_bounded_time(access, holder, database, clock):
    caller, headers = await holder()
    with outage(database):
        clock.now += GRACE_SECONDS - 1
        await access.keep_up()
        assert await access.identify(headers, key_required=True) == caller
        assert await status(access, {"x-api-key": "eg-wrong"}) == 401
        clock.now += 2
        with pytest.raises(StoreUnavailable, match="unconfirmed"):
            await access.identify(headers, key_required=True)
    assert await access.identify(headers, key_required=True) == caller


async def test_a_name_is_free_again_once_revoked(access):
    first, _ = await access.create_key(KeySpec(name="ci"))
    with pytest.raises(Refusal, match="exists"):
        await access.create_key(KeySpec(name="ci"))
    await access.revoke_key(first.id)
    assert not await access.has_keys()
    await access.create_key(KeySpec(name="ci"))
    assert sorted(key.revoked_at is None for key in await access.list_keys()) == [False, True]
