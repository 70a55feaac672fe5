"""A whole report, as `effortgate report` prints it."""

from msgspec import structs
from sqlalchemy import Connection

from proxy.errors import Refusal
from proxy.metering.reports.calls import Call, flagged_calls
from proxy.metering.reports.cells import Scope
from proxy.metering.reports.overview import Dimension, Group, Summary, grouped, summary
from proxy.metering.reports.sessions import SessionFilter, count_sessions, list_sessions


class Report(Summary, kw_only=True):
    scope: Scope
    sessions: int
    by: Dimension
    groups: list[Group]
    misrouted: list[Call]  # the latest; `totals.flagged` counts them all


def build_report(connection: Connection, scope: Scope, by: Dimension = "tier", limit: int = 10) -> Report:
    whole = summary(connection, scope)
    return Report(
        **structs.asdict(whole),
        scope=scope,
        sessions=count_sessions(connection, scope),
        by=by,
        groups=whole.tiers if by == "tier" else grouped(connection, scope, by),
        misrouted=flagged_calls(connection, scope, limit=limit),
    )


def last_session(connection: Connection, scope: Scope) -> Scope:
    """Narrows the scope to its latest session, if it has any."""
    found = list_sessions(connection, scope, limit=1).sessions
    return structs.replace(scope, session=found[0].session, caller=found[0].caller) if found else scope


def named_session(connection: Connection, scope: Scope, name: str) -> Scope:
    """Narrows the scope to the session with this id, or to the only one whose id starts so."""
    if not count_sessions(connection, Scope(session=name, caller=scope.caller)):
        found = list_sessions(connection, Scope(caller=scope.caller), SessionFilter(prefix=name), limit=1)
        if not name or not found.sessions:
            raise Refusal(404, "unknown_session", f"No session {name!r}. `effortgate report` lists them.")
        if found.more:
            raise Refusal(400, "ambiguous_session", f"Several sessions start with {name!r}. Give more of the id.")
        name = found.sessions[0].session
    return structs.replace(scope, session=name)
