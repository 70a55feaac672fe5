"""The list of sessions, latest first."""

from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection, func, select

from proxy.metering.measures import Expression
from proxy.metering.reports.cells import Scope
from proxy.settings.effort import Tier
from proxy.store.tables.ledger import sessions

FEW_SESSIONS = 5000
session = sessions.c


class Session(Struct, kw_only=True):
    """Two callers that send the same id have two sessions."""

    session: str
    caller: str
    agent: str  # this and the model are the latest answer's
    model: str
    first_at: float
    last_at: float
    calls: int
    turns: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    priced_cost: float
    unpriced_calls: int
    low_calls: int  # answers at each tier
    high_calls: int
    max_calls: int
    live_calls: int
    control_calls: int
    accepted: int
    rejected: int
    unverified: int
    skipped: int
    flagged: int
    cost: float | None = None  # None: some call's price is unknown
    cache_hit_rate: float | None = None

    def __post_init__(self) -> None:
        self.cost = None if self.unpriced_calls else self.priced_cost
        self.cache_hit_rate = self.cached_tokens / self.input_tokens if self.input_tokens else None


class SessionFilter(Struct, frozen=True, kw_only=True):
    prefix: str | None = None  # of the id
    agent: str | None = None
    model: str | None = None
    tier: Tier | None = None  # has an answer at this tier
    verdict: Literal["accepted", "rejected", "unverified", "skipped"] | None = None
    flagged: bool = False

    def conditions(self) -> list[Expression]:
        counts = (self.tier and f"{self.tier}_calls", self.verdict, self.flagged and "flagged")
        found: list[Expression] = [session[count] > 0 for count in counts if count]
        return found + [session[name] == value for name in ("agent", "model") if (value := getattr(self, name))]


class SessionPage(Struct):
    sessions: list[Session]
    more: bool


def list_sessions(
    connection: Connection, scope: Scope, only: SessionFilter | None = None, *, limit: int = 50, offset: int = 0
) -> SessionPage:
    """Sessions that were active in the scope, each with its whole totals."""
    query = select(sessions).where(*conditions_of(scope), *(only.conditions() if only else ()))
    if only and only.prefix:
        query = query.where(_starts_with(connection, only.prefix))
    query = query.order_by(session.last_at.desc(), session.session.desc()).limit(limit + 1).offset(offset)
    found = [Session(**each) for each in connection.execute(query).mappings()]
    return SessionPage(found[:limit], more=len(found) > limit)


def count_sessions(connection: Connection, scope: Scope) -> int:
    return connection.execute(select(func.count()).select_from(sessions).where(*conditions_of(scope))).scalar_one()


def conditions_of(scope: Scope) -> list[Expression]:
    named = [session[name] == value for name in ("caller", "session") if (value := getattr(scope, name)) is not None]
    return named if scope.since is None else [*named, session.last_at >= scope.since]


def _starts_with(connection: Connection, prefix: str) -> Expression:
    """Few matches are quickest found by id and sorted; of many, the latest are quickest met going back in time."""
    by_id = (session.session >= prefix) & (session.session < f"{prefix}\U0010ffff")
    many = connection.scalar(select(session.session).where(by_id).offset(FEW_SESSIONS).limit(1))
    return func.substr(session.session, 1, len(prefix)) == prefix if many else by_id
