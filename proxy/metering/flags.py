"""Suspected misrouting: signs that the tier the proxy chose did not fit the work."""

from sqlalchemy import Update, case, func, select, update

from proxy.metering.measures import Expression, row
from proxy.store.tables.ledger import ledger

# A low-tier reply is some hundreds of tokens, and three translated pages are about 2,500.
EXPLODED_OUTPUT = 4000
EXPLODED_REASONING = 2000
IDLE_REASONING = 100  # over a whole turn, so that a short tool call among harder steps is not flagged

FLAGS = {
    "low_exploded": "low tier, but the output exploded",
    "low_rejected": "low tier, and the gate rejected the work",
    "max_idle": "max tier, but the turn hardly reasoned",
}


def set_flags(rows: Expression) -> Update:
    routed = (row.arm == "live") & (row.outcome == "ok") & ((row.kind == "answer") | (row.kind == "draft"))
    as_planned = (row.planned_effort == row.effort) | (row.planned_effort == "")
    exploded = (row.output_tokens >= EXPLODED_OUTPUT) | (row.reasoning_tokens >= EXPLODED_REASONING)
    ends_at_max = (row.tier == "max") & row.ends_turn & (row.session != "") & (row.reasoning_tokens < IDLE_REASONING)
    flag = case(
        ((row.tier == "low") & (row.verdict == "rejected"), "low_rejected"),
        ((row.tier == "low") & exploded, "low_exploded"),
        (ends_at_max & (_reasoning_of_turn() < IDLE_REASONING), "max_idle"),
    )
    return update(ledger).where(rows, routed, as_planned, flag.is_not(None)).values(flag=flag)


def _reasoning_of_turn() -> Expression:
    """Where a provider reports no reasoning, all output may have been reasoning."""
    step = ledger.alias("step").c
    reasoning = func.coalesce(func.nullif(func.sum(step.reasoning_tokens), 0), func.sum(step.output_tokens))
    same_turn = (step.session == row.session) & (step.turn == row.turn) & (step.caller == row.caller)
    return select(reasoning).where(same_turn, (step.kind == "answer") | (step.kind == "draft")).scalar_subquery()
