"""Effortgate's keys: made once, stored as a digest, never changed but by revocation."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import msgspec
from pydantic import Field, ValidationError, field_validator
from sqlalchemy import ColumnElement, Connection, Row, func, insert, or_, select, update

from proxy.conversation.caller import KEY_PREFIX, Caller, KeyRole
from proxy.errors import Refusal
from proxy.settings.section import Names, Section
from proxy.settings.taste import Domain
from proxy.store.database import Database
from proxy.store.tables.access import keys

Period = Literal["day", "month"]
ID_PREFIX = "key_"
# Keys are only ever added or revoked, so these two counts change whenever the table does.
_VERSION = select(func.count(), func.count(keys.c.revoked_at))


class KeySpec(Section):
    """What to make a key with."""

    name: str = Field(min_length=1, max_length=64)
    role: KeyRole = "agent"
    domain: Domain | None = None
    models: Names = Field((), max_length=100)
    rate: int | None = Field(None, gt=0, le=1_000_000)  # requests a minute
    budget: float | None = Field(None, ge=0)  # USD a period
    period: Period = "month"

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """From a form or a command line, where a field that is None was not given."""
        try:
            return cls.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            faults = (f"{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}" for fault in error.errors())
            raise Refusal(400, "invalid_key", "; ".join(faults)) from None

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not name.isprintable() or name.startswith(KEY_PREFIX):
            raise ValueError(f"must be printable, and must not start with {KEY_PREFIX} as a key does")
        return name

    @field_validator("models")
    @classmethod
    def _check_models(cls, models: tuple[str, ...]) -> tuple[str, ...]:
        if not all(model and model.isprintable() for model in models):
            raise ValueError("each must be a model's name or a pattern such as claude-*")
        return models


class Key(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    name: str
    role: KeyRole
    domain: str | None = None
    models: tuple[str, ...] = ()
    rate: int | None = None
    budget: float | None = None
    period: Period = "month"
    created_at: float = 0
    revoked_at: float | None = None
    spent: float | None = None  # USD in this period; only a listing fills it in, and only for a key with a budget

    @property
    def caller(self) -> Caller:
        return Caller(self.id, self.name, self.role, self.domain)


def digest(secret: str) -> str:
    """A key is too random to guess, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Keyring:
    """The keys table, and this process's copy of it."""

    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock
        self._version = (0, 0)
        self._refreshing = asyncio.Lock()
        self._asked_at = 0.0
        self.confirmed_at = 0.0
        self.by_digest: dict[str, Key] = {}
        self.by_id: dict[str, Key] = {}

    async def refresh(self) -> None:
        """Sees every change made before the call. Callers that wait together share one query."""
        wanted_at = time.monotonic()
        async with self._refreshing:
            if self._asked_at > wanted_at:
                return
            asked_at = time.monotonic()
            self._version, self.by_digest, self.by_id = await self._database.read(self._load)
            self._asked_at, self.confirmed_at = asked_at, self._clock()

    async def create(self, spec: KeySpec) -> tuple[Key, str]:
        secret = KEY_PREFIX + secrets.token_hex(24)
        row = spec.model_dump() | {"id": ID_PREFIX + secrets.token_hex(8), "created_at": self._clock()}

        def create(connection: Connection) -> None:
            self._database.lock(connection, "keys")
            if connection.scalar(select(keys.c.id).where(_named(spec.name), keys.c.revoked_at.is_(None))):
                raise Refusal(409, "key_exists", f"A key named {spec.name!r} exists. Revoke it or pick another name.")
            connection.execute(insert(keys), row | {"digest": digest(secret)})

        await self._database.write(create)
        return msgspec.convert(row, Key), secret

    async def revoke(self, name: str) -> Key:
        revoke = update(keys).where(_named(name), keys.c.revoked_at.is_(None)).values(revoked_at=self._clock())
        row = None
        if name.isprintable():
            row = await self._database.write(lambda connection: connection.execute(revoke.returning(keys)).first())
        if row is None:
            # The name is not repeated, since it may be a key pasted by mistake.
            raise Refusal(404, "no_such_key", "No active key has that name or id. See `effortgate keys list`.")
        await self.refresh()
        return _key(row)

    def _load(self, connection: Connection) -> tuple[tuple[int, int], dict[str, Key], dict[str, Key]]:
        made, revoked = connection.execute(_VERSION).one()
        if (made, revoked) == self._version:
            return self._version, self.by_digest, self.by_id
        rows = connection.execute(select(keys).order_by(keys.c.created_at, keys.c.name))
        by_digest = {row.digest: _key(row) for row in rows}
        return (made, revoked), by_digest, {key.id: key for key in by_digest.values()}


def _key(row: Row[Any]) -> Key:
    # msgspec refuses the subclass of str that SQLAlchemy names columns with.
    return msgspec.convert({str(name): value for name, value in row._asdict().items()}, Key)


def _named(name: str) -> ColumnElement[bool]:
    return or_(keys.c.name == name, keys.c.id == name)
