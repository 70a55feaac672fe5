"""Reports for a terminal. Callers choose names and ids, so no text is read as markup or passed on as a control code."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from rich import box
from rich.console import Console
from rich.table import Table

from proxy.metering.reports import FLAGS, Comparison, Range, Report, Savings, Session, SessionPage, Totals

PIPE_WIDTH = 200
WIDE = 120
UUID_WIDTH = 36
NOTHING = "No calls recorded."
METHODS = {
    "unchanged": "No call's effort was changed.",
    "measured": "output is compared with calls of that model and tier that kept the client's effort (95% interval).",
    "published": "output is scaled by the least and the most that published measurements show between those levels. "
    "Set effort.control_share to measure it on your own traffic.",
    "mixed": "output is compared with like calls that kept the client's effort where there are enough, "
    "and scaled by published ratios elsewhere.",
    "not enough data": "too few can be compared to estimate a saving.",
}


def show_sessions(page: SessionPage) -> None:
    console = _console()
    if not page.sessions:
        console.print(NOTHING)
        return
    rows = [_session_cells(session, with_tokens=console.width >= WIDE) for session in page.sessions]
    console.print(_table(list(rows[0]), (list(row.values()) for row in rows), numbers=range(3, len(rows[0]) - 1)))
    more = "--limit lists more. " if page.more else ""
    console.print(f"Times are UTC. {more}--last, --session ID and --all show totals and savings.", style="dim")


def show_report(report: Report) -> None:
    console, totals = _console(), report.totals
    if not totals.calls:
        console.print(NOTHING)
        return
    console.print(_printable(_title(report)), style="bold")
    headings = (report.by.title(), "Calls", "Input", "Cached", "Output", "Reasoning", "Cost")
    table = _table(headings, (_totals_cells(each.name, each.totals) for each in report.groups), numbers=range(1, 7))
    table.add_section()
    table.add_row(*_totals_cells("total", totals), style="bold")
    console.print(table)
    for note in _notes(report):
        console.print(note, style="dim")
    console.print(_table(("Estimated savings", "USD"), _savings_lines(report.savings), numbers=[1]))
    console.print(_method(report.savings), style="dim")
    for paragraph in filter(None, (_shadow(report.savings), _control(report.control), _gate(report))):
        console.print(f"\n{paragraph}")
    if report.misrouted:
        _show_misrouted(console, report)


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    return console


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], numbers: Sequence[int]) -> Table:
    table = Table(box=box.SIMPLE, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index in numbers else "left", overflow="fold")
    for cells in rows:
        table.add_row(*map(_printable, cells))
    names = table.columns[0]  # an id that is broken across lines cannot be copied
    names.no_wrap = all(len(str(name)) <= UUID_WIDTH for name in names.cells)
    return table


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else "\ufffd" for char in text)


def _title(report: Report) -> str:
    scope = report.scope
    subject = _count(report.sessions, "session") if scope.session is None else f"Session {scope.session}"
    caller = f", caller {scope.caller}" if scope.caller else ""
    since = f", since {_time(scope.since)} UTC" if scope.since else ""
    return f"{subject}{caller}{since}: {_count(report.totals.turns, 'turn')}"


def _session_cells(session: Session, *, with_tokens: bool) -> dict[str, str]:
    counts = {"rejected": session.rejected, "unverified": session.unverified, "suspect": session.flagged}
    tokens = {"Input": f"{session.input_tokens:,}", "Output": f"{session.output_tokens:,}"}
    return {
        "Session": session.session,
        "Last call": _time(session.last_at),
        "Model": session.model,
        "Calls": f"{session.calls:,}",
        **(tokens if with_tokens else {}),
        "Cost": _cost(session),
        "Notes": ", ".join(f"{count} {name}" for name, count in counts.items() if count),
    }


def _totals_cells(name: str, totals: Totals) -> list[str]:
    cached = "-" if totals.cache_hit_rate is None else f"{totals.cache_hit_rate:.0%}"
    output = (f"{totals.output_tokens:,}", f"{totals.reasoning_tokens:,}")
    return [name or "none", f"{totals.calls:,}", f"{totals.input_tokens:,}", cached, *output, _cost(totals)]


def _notes(report: Report) -> Iterator[str]:
    if report.totals.unpriced_calls:
        models = _printable(", ".join([each.name for each in report.models if each.totals.unpriced_calls][:5]))
        yield f"No price is known for {_count(report.totals.unpriced_calls, 'call')} ({models}). Set it in [prices]."
    if report.totals.estimated_calls:
        yield f"Tokens are estimated for {_count(report.totals.estimated_calls, 'call')} that came with no usage."
    if report.failed_calls:
        yield f"{_count(report.failed_calls, 'call')} failed."


def _savings_lines(savings: Savings) -> list[tuple[str, str]]:
    missing = "not enough data" if savings.method == "not enough data" else "unknown"
    return [
        ("  effort lowered", _range(savings.lowered, missing)),
        ("  effort raised", _range(savings.raised and -savings.raised, missing)),
        ("  cache misses we caused", _spent(savings.miss_cost)),
        ("  scorer", _spent(savings.scorer_cost)),
        ("Effort", _range(savings.effort, missing)),
        ("  judge", _spent(savings.judge_cost)),
        ("  rejected drafts", _spent(savings.draft_cost)),
        ("Gate", _spent(savings.gate_cost)),
        ("Net saving", _range(savings.net, missing)),
    ]


def _method(savings: Savings) -> str:
    if not savings.changed_calls:
        return METHODS["unchanged"]
    text = f"{_count(savings.changed_calls, 'call')} ran at another effort than the client's: {METHODS[savings.method]}"
    if tokens := savings.output_tokens:
        text += f" Output tokens saved: {tokens.low:,.0f} to {tokens.high:,.0f}."
    return f"{text} Left out, with no basis: {savings.left_out_calls:,}." if savings.left_out_calls else text


def _shadow(savings: Savings) -> str | None:
    if savings.shadow is None:
        return None
    return f"Shadow mode: routing would have saved {_range(savings.shadow)}, before cache misses."


def _control(control: Comparison | None) -> str | None:
    if control is None:
        return None
    sizes = f"{control.routed_sessions:,} routed and {control.control_sessions:,} control sessions"
    if control.interval is None:
        return f"Control group: not enough data ({sizes})."
    return (
        f"Control group: measured saving {_usd(control.saving)} a session (95% interval {_range(control.interval)}). "
        f"{_usd(control.routed_cost)} against {_usd(control.control_cost)}, over {sizes}."
    )


def _gate(report: Report) -> str | None:
    totals, judge = report.totals, report.judge
    verdicts = {name: getattr(totals, name) for name in ("accepted", "rejected", "unverified", "skipped")}
    lines = []
    if any(verdicts.values()):
        score = "" if judge.mean_score is None else f"; mean score {judge.mean_score:.2f}"
        lines.append(f"Verdicts: {', '.join(f'{count:,} {name}' for name, count in verdicts.items())}{score}.")
    if judge.mean_latency_ms is not None:
        calls = f"{_count(judge.calls, 'call')}, {judge.failed_calls:,} failed"
        lines.append(f"Judge: {calls}, {judge.mean_latency_ms / 1000:.2f} s on average, cost {_usd(judge.cost)}.")
    return "\n".join(lines)


def _show_misrouted(console: Console, report: Report) -> None:
    shown = f", the latest {len(report.misrouted)} shown" if report.totals.flagged > len(report.misrouted) else ""
    console.print(f"\nSuspected misrouting: {_count(report.totals.flagged, 'step')}{shown}", style="bold")
    rows = (
        (call.session, str(call.turn), str(call.step), f"{call.output_tokens:,}", FLAGS[call.flag or ""])
        for call in report.misrouted
    )
    console.print(_table(("Session", "Turn", "Step", "Output", "Why"), rows, numbers=range(1, 4)))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _time(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M}"


def _usd(amount: float | None) -> str:
    """Two significant digits at least, so that a small cost never reads as zero."""
    if amount is None:
        return "unknown"
    if (size := abs(amount)) < 1e-10:
        return "$0.00"
    return f"{'-' if amount < 0 else ''}${size:,.{max(2, 1 - math.floor(math.log10(size)))}f}"


def _spent(cost: float | None) -> str:
    return _usd(cost and -cost)


def _range(amounts: Range | None, missing: str = "unknown") -> str:
    if amounts is None:
        return missing
    low, high = _usd(amounts.low), _usd(amounts.high)
    return low if low == high else f"{low} to {high}"


def _cost(totals: Totals | Session) -> str:
    return f"{_usd(totals.priced_cost)} + unknown" if totals.cost is None and totals.priced_cost else _usd(totals.cost)
