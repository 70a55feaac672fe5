"""The one object that the server, the console and the command line ask about keys."""

import asyncio
import hashlib
import re
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Self

from msgspec.structs import replace

from proxy.access.budgets import Budgets, Reservation
from proxy.access.keys import ID_PREFIX, Key, Keyring, KeySpec, digest
from proxy.access.rates import Rates
from proxy.conversation.caller import KEY_PREFIX, Caller
from proxy.errors import Refusal, SettingsError, StoreUnavailable
from proxy.settings import Settings
from proxy.store.database import Database
from proxy.store.records import FOREVER, Records
from proxy.store.tables.records import records as records_table

OWN_HEADER = "x-effortgate-key"
KEY_HEADERS = (OWN_HEADER, "authorization", "x-api-key", "api-key", "x-goog-api-key")
NAMING_HEADERS = ("x-market-client", *KEY_HEADERS)
KNOWN_CALLERS = 1024  # whose headers need not be hashed again
UPKEEP_SECONDS = 1.0  # how long a revocation takes to reach this process
GRACE_SECONDS = 3600  # how long keys work once the database cannot confirm them
SHORTEST_ADMIN_SECRET = 24
SUPPLIED_ADMIN = Key(id=f"{ID_PREFIX}admin", name="admin_key", role="admin")
SECRET_RECORD = "access:caller-secret"
HOW_TO_SEND = f"Send it as `Authorization: Bearer`, as `x-api-key`, or in `{OWN_HEADER}` beside a provider's key."


class Access:
    def __init__(self, database: Database, secret: bytes, admin_digest: str | None, clock: Callable[[], float]) -> None:
        self._credentials = lru_cache(KNOWN_CALLERS)(partial(_read_credentials, secret))
        self._admin_digest = admin_digest
        self._clock = clock
        self._keyring = Keyring(database, clock)
        self._rates = Rates(database, clock)
        self._budgets = Budgets(database, clock)
        self._upkeep: asyncio.Task[None]

    @classmethod
    async def open(
        cls, database: Database, records: Records, settings: Settings, clock: Callable[[], float] = time.time
    ) -> Self:
        admin_digest = _admin_digest(settings)
        access = cls(database, await _shared_secret(database, records), admin_digest, clock)
        await access._keyring.refresh()
        access._upkeep = asyncio.create_task(access._keep_up_for_ever())
        return access

    async def close(self) -> None:
        self._upkeep.cancel()
        await asyncio.wait([self._upkeep])
        with suppress(StoreUnavailable):
            await self._budgets.flush()

    async def identify(self, headers: Mapping[str, str], *, key_required: bool) -> Caller:
        """`headers` has lower-case names. Every effortgate key among them must be good, and the first one counts."""
        digests, keyless = self._credentials(*map(headers.get, NAMING_HEADERS))
        if digests:
            keys = [await self._check(found) for found in digests]
            return keys[0].caller
        if key_required:
            message = f"This server needs an effortgate key, from `effortgate keys create`. {HOW_TO_SEND}"
            raise Refusal(401, "key_required", message)
        return keyless

    def active(self, key_id: str) -> Caller | None:
        """The caller behind a key's id, until it is revoked. For sign-ins that outlast one request."""
        if self._admin_digest and key_id == SUPPLIED_ADMIN.id:
            return SUPPLIED_ADMIN.caller
        key = self._keyring.by_id.get(key_id)
        return key.caller if key and key.revoked_at is None and self._is_confirmed() else None

    async def admit(self, caller: Caller, model: str | None) -> None:
        if (key := self._keyring.by_id.get(caller.id)) is None:
            return
        if key.models and model is not None and not any(fnmatchcase(model, pattern) for pattern in key.models):
            raise Refusal(403, "model_not_allowed", f"Key {key.name!r} may use only {', '.join(key.models)}.")
        if key.rate is not None:
            await self._rates.admit(key, key.rate)

    def has_budget(self, caller: Caller) -> bool:
        key = self._keyring.by_id.get(caller.id)
        return key is not None and key.budget is not None

    async def reserve(self, caller: Caller, usd: float | None) -> Reservation:
        """`usd` is the most that the call may cost, or None if its model has no known price."""
        key = self._keyring.by_id.get(caller.id)
        if key is None or key.budget is None:
            return Reservation()
        if usd is None:
            message = f"Key {key.name!r} has a budget, and this model has no known price. Add it to the setting prices."
            raise Refusal(403, "price_unknown", message)
        return await self._budgets.reserve(key, key.budget, max(0, usd))  # a request may state any output limit

    async def has_keys(self) -> bool:
        await self._keyring.refresh()
        return bool(self._admin_digest) or any(key.revoked_at is None for key in self._keyring.by_id.values())

    async def create_key(self, spec: KeySpec) -> tuple[Key, str]:
        """Also returns the key's secret, which cannot be had again."""
        return await self._keyring.create(spec)

    async def list_keys(self) -> list[Key]:
        """Oldest first, revoked ones too, each with what it has spent of its budget."""
        await self._keyring.refresh()
        keys = self._keyring.by_id.values()
        spent = await self._budgets.spent([key for key in keys if key.budget is not None])
        return [replace(key, spent=spent.get(key.id)) for key in keys]

    async def revoke_key(self, name_or_id: str) -> Key:
        return await self._keyring.revoke(name_or_id)

    async def keep_up(self) -> None:
        """Runs by itself every second."""
        with suppress(StoreUnavailable):
            await self._keyring.refresh()
            await self._budgets.flush()
            await self._budgets.renew()

    async def _keep_up_for_ever(self) -> None:
        while True:
            await asyncio.sleep(UPKEEP_SECONDS)
            await self.keep_up()

    async def _check(self, found: str) -> Key:
        if found == self._admin_digest:
            return SUPPLIED_ADMIN
        if found not in self._keyring.by_digest or not self._is_confirmed():
            with suppress(StoreUnavailable):
                await self._keyring.refresh()
        if (key := self._keyring.by_digest.get(found)) is None:
            raise Refusal(401, "invalid_key", "This effortgate key is not known here. See `effortgate keys list`.")
        if key.revoked_at is not None:
            raise Refusal(401, "invalid_key", "This effortgate key was revoked.")
        if not self._is_confirmed():
            raise StoreUnavailable(f"keys have gone unconfirmed for over {GRACE_SECONDS // 60} minutes")
        return key

    def _is_confirmed(self) -> bool:
        return self._clock() - self._keyring.confirmed_at < GRACE_SECONDS


def _read_credentials(secret: bytes, own_name: str | None, *headers: str | None) -> tuple[list[str], Caller]:
    """The digests of the effortgate keys among `headers`, and who the caller is if there are none."""
    given = {name: value for name, text in zip(KEY_HEADERS, headers, strict=True) if (value := _credential(text or ""))}
    own = [digest(value) for name, value in given.items() if name == OWN_HEADER or value.startswith(KEY_PREFIX)]
    # All of them, since a client may fill one header with a placeholder that other people send too.
    credentials = "\n".join(sorted(set(given.values()))).encode()
    fingerprint = hashlib.blake2b(credentials, key=secret, digest_size=12).hexdigest()
    return own, Caller(f"caller_{fingerprint}", (own_name or "").strip()[:64])


def _credential(header: str) -> str:
    scheme, _, rest = header.strip().partition(" ")
    return (rest if scheme.lower() == "bearer" else header).strip()


def _admin_digest(settings: Settings) -> str | None:
    if settings.admin_key is None:
        return None
    secret = settings.admin_key.get_secret_value().strip()  # a Secret made from a file ends in a newline
    if not re.fullmatch(rf"{KEY_PREFIX}[!-~]{{{SHORTEST_ADMIN_SECRET},}}", secret):
        raise SettingsError(
            f"Setting admin_key must be {KEY_PREFIX} and then {SHORTEST_ADMIN_SECRET} or more random ASCII characters "
            f'without spaces. Make one with: echo "{KEY_PREFIX}$(openssl rand -hex 24)"'
        )
    return digest(secret)


async def _shared_secret(database: Database, records: Records) -> bytes:
    """What providers' keys are hashed with. The first process to start makes it."""
    # Its session is one that nobody can name, so it cannot be forgotten by mistake.
    row = {"key": SECRET_RECORD, "session": secrets.token_hex(), "value": secrets.token_bytes(), "expires_at": FOREVER}
    offer = database.insert(records_table).values(row).on_conflict_do_nothing()
    while (secret := await records.get(SECRET_RECORD)) is None:
        await database.write(lambda connection: connection.execute(offer))
    return secret
