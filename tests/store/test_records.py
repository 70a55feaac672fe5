import asyncio

from proxy.store.records import Records


async def test_a_record_is_readable_at_once_and_elsewhere_after_a_flush(database, records):
    records.put("a:1", b"one", 60)
    assert (await records.get("a:1"), await Records(database).get("a:1")) == (b"one", None)
    await records.flush()
    assert await Records(database).get("a:1") == b"one"


async def test_records_expire_unless_extended(records):
    records.put("a:old", b"x", -1)
    records.put("a:used", b"y", -1)
    await records.flush()
    await records.extend(["a:used"], 60)
    await records.sweep()
    await records.extend(["a:old"], 60)
    assert await records.get_many(["a:old", "a:used"]) == {"a:used": b"y"}


async def test_only_one_taker_gets_a_record(database, records):
    records.put("link:1", b"x", 60)
    await records.flush()
    taken = await asyncio.gather(*(Records(database).take("link:1") for _ in range(4)))
    assert sorted(map(bool, taken)) == [False, False, False, True]


async def test_forgetting_a_session_leaves_the_others(records):
    records.put("a:1", b"x", 60, "one")
    records.put("a:2", b"y", 60, "two")
    assert await records.forget("one") == 1
    assert await records.get_many(["a:1", "a:2"]) == {"a:2": b"y"}
