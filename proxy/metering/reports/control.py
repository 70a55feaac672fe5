"""The measured difference between routed sessions and the control group."""

import math
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, func, select
from sqlalchemy import Row as Found

from proxy.metering.ladder import Range
from proxy.metering.reports.cells import Scope
from proxy.metering.reports.savings import Z
from proxy.metering.reports.sessions import conditions_of
from proxy.store.tables.ledger import CONTROLLED, sessions

MIN_SESSIONS = 30
MAX_SESSIONS = 50_000  # the latest; bounds the report's time


class Comparison(Struct, kw_only=True):
    """Whole sessions with known prices, so extra steps, misses and the gate all count. USD a session."""

    routed_sessions: int
    control_sessions: int
    routed_cost: float | None = None  # this and the rest are None while there is not enough data
    control_cost: float | None = None
    saving: float | None = None
    interval: Range | None = None  # 95%


def compare(connection: Connection, scope: Scope) -> Comparison:
    """Only over the time in which there was a control group."""
    session, within = sessions.c, conditions_of(scope)
    first, last = (
        connection.scalar(select(end(session.last_at)).where(CONTROLLED, *within)) for end in (func.min, func.max)
    )
    if first is None:
        return Comparison(routed_sessions=0, control_sessions=0)
    latest = (
        select((session.control_calls > 0).label("is_control"), session.priced_cost.label("cost"))
        .where(session.last_at.between(first, last), *within)
        .where(session.unpriced_calls == 0, session.live_calls + session.control_calls > 0)
        .order_by(session.last_at.desc())
        .limit(MAX_SESSIONS)
        .subquery()
    ).c
    moments = func.count().label("size"), func.avg(latest.cost).label("mean"), func.avg(latest.cost * latest.cost)
    found = connection.execute(select(latest.is_control, *moments).group_by(latest.is_control))
    arms = {bool(arm.is_control): arm for arm in found}
    routed_sessions, control_sessions = (arms[arm].size if arm in arms else 0 for arm in (False, True))
    if min(routed_sessions, control_sessions) < MIN_SESSIONS:
        return Comparison(routed_sessions=routed_sessions, control_sessions=control_sessions)
    saving = arms[True].mean - arms[False].mean
    margin = Z * math.sqrt(sum(map(_variance_of_mean, arms.values())))
    return Comparison(
        routed_sessions=routed_sessions,
        control_sessions=control_sessions,
        routed_cost=arms[False].mean,
        control_cost=arms[True].mean,
        saving=saving,
        interval=Range(saving - margin, saving + margin),
    )


def _variance_of_mean(arm: Found[bool, int, Any, Any]) -> float:
    _, size, mean, mean_square = arm
    return float(max(mean_square - mean**2, 0) / (size - 1))
