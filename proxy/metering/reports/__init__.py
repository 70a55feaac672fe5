"""Read-only questions to the ledger. Each takes a connection: `await database.read(lambda db: summary(db, scope))`."""

from proxy.metering.flags import FLAGS
from proxy.metering.ladder import Range
from proxy.metering.reports.calls import Call, all_calls, flagged_calls, session_calls
from proxy.metering.reports.cells import Scope, Totals
from proxy.metering.reports.control import Comparison
from proxy.metering.reports.export import ExportFormat, export
from proxy.metering.reports.overview import Dimension, Group, Judging, Point, Summary, grouped, series, summary
from proxy.metering.reports.report import Report, build_report, last_session, named_session
from proxy.metering.reports.savings import Savings
from proxy.metering.reports.sessions import Session, SessionFilter, SessionPage, count_sessions, list_sessions

__all__ = [
    "FLAGS",
    "Call",
    "Comparison",
    "Dimension",
    "ExportFormat",
    "Group",
    "Judging",
    "Point",
    "Range",
    "Report",
    "Savings",
    "Scope",
    "Session",
    "SessionFilter",
    "SessionPage",
    "Summary",
    "Totals",
    "all_calls",
    "build_report",
    "count_sessions",
    "export",
    "flagged_calls",
    "grouped",
    "last_session",
    "list_sessions",
    "named_session",
    "series",
    "session_calls",
    "summary",
]
