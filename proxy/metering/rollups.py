"""Statements that add a set of ledger rows to the roll-ups."""

from typing import Any

from sqlalchemy import FromClause, Insert, Integer, Select, case, func, literal, select, true, union_all

from proxy.metering.measures import KEYS, MEASURES, SESSION_MEASURES, SPANS, Expression, WholeSeconds, row
from proxy.store.database import Database
from proxy.store.tables.ledger import ledger, sessions, sums


def add_to_sums(database: Database, rows: Expression, sign: int = 1) -> Insert:
    """Rows are grouped once, at the finest grain. Every other level is made from those groups."""
    second = WholeSeconds(row.at)
    keys = [(second - second % min(SPANS[False])).label("start"), *(key.label(name) for name, key in KEYS.items())]
    totals = [(func.sum(measure) * sign).label(name) for name, measure in MEASURES.items()]
    by_caller = select(row.caller, *keys, *totals).where(rows).group_by(row.caller, *keys).cte("by_caller")
    shared = [by_caller.c[name] for name in ("start", *KEYS)]
    everyone = select(literal("").label("caller"), *shared, *_totals(by_caller)).group_by(*shared).subquery()
    cells = union_all(_for_each_span(by_caller, per_caller=True), _for_each_span(everyone, per_caller=False))
    insert = database.insert(sums).from_select(cells.selected_columns.keys(), cells)
    added = {name: sums.c[name] + insert.excluded[name] for name in MEASURES}
    statement: Insert = insert.on_conflict_do_update(index_elements=list(sums.primary_key), set_=added)
    return statement


def _for_each_span(groups: FromClause, *, per_caller: bool) -> Select[Any]:
    spans = union_all(*(select(literal(span, Integer).label("span")) for span in SPANS[per_caller])).subquery()
    start = (groups.c.start - groups.c.start % spans.c.span).label("start")
    cell = [spans.c.span, start, *(groups.c[name] for name in ("caller", *KEYS))]
    cells = select(literal(int(per_caller)).label("per_caller"), *cell, *_totals(groups))
    return cells.join_from(groups, spans, true()).group_by(*cell)


def _totals(groups: FromClause) -> list[Expression]:
    return [func.sum(groups.c[name]).label(name) for name in MEASURES]


def add_to_sessions(database: Database, rows: Expression) -> Insert:
    """A session's model and agent are those of its latest answer."""
    session = row.session + ""  # keeps SQLite from walking the whole index of sessions to save a sort
    answer_seq = func.max(case((row.kind == "answer", row.seq)))
    grouped = (
        select(
            session.label("session"),
            row.caller,
            func.min(row.at).label("first_at"),
            func.max(row.at).label("last_at"),
            *(func.sum(measure).label(name) for name, measure in SESSION_MEASURES.items()),
            answer_seq.label("answer_seq"),
        )
        .where(rows, row.session != "")
        .group_by(session, row.caller)
        .subquery()
    )
    answer = ledger.alias("answer")
    labels = [func.coalesce(answer.c[name], "").label(name) for name in ("model", "agent")]
    found = select(*list(grouped.c)[:-1], *labels).outerjoin_from(grouped, answer, answer.c.seq == grouped.c.answer_seq)
    insert = database.insert(sessions).from_select(found.selected_columns.keys(), found.where(true()))
    old, new = sessions.c, insert.excluded
    merged = {
        "first_at": case((new.first_at < old.first_at, new.first_at), else_=old.first_at),
        "last_at": case((new.last_at > old.last_at, new.last_at), else_=old.last_at),
        **{name: func.coalesce(func.nullif(new[name], ""), old[name]) for name in ("model", "agent")},
        **{name: old[name] + new[name] for name in SESSION_MEASURES},
    }
    statement: Insert = insert.on_conflict_do_update(index_elements=list(sessions.primary_key), set_=merged)
    return statement
