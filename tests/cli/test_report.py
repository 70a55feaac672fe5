import asyncio
import csv
import io
import json
import time

import pytest

from proxy.cli import main
from proxy.cli.report import print_report
from proxy.metering.ledger import Ledger
from tests.support.metering import call, record, routed

pytestmark = pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")


@pytest.fixture
def run(settings, database, database_url, monkeypatch, capsys):
    monkeypatch.setenv("EFFORTGATE_DATA_DIR", str(settings.data_dir))
    monkeypatch.setenv("EFFORTGATE_DATABASE_URL", database_url or "")

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["effortgate", "report", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or capsys.readouterr().out

    return run


@pytest.fixture
def add(database, settings):
    return lambda *rows: asyncio.run(record(database, settings, rows))


@pytest.fixture
def two_sessions(add):
    add(
        routed("max", "high", session="old-one", at=time.time() - 7200, caller="bob", output_tokens=500),
        routed("low", "low", session="new-one", turn=2, step=7, kind="draft", verdict="rejected"),
        call(session="new-one", kind="judge"),
    )


def line_with(text, start):
    return next(" ".join(line.split()) for line in text.splitlines() if line.strip().startswith(start))


@pytest.mark.parametrize("arguments", [(), ("--last",), ("--all",)])
def test_an_empty_ledger_says_so(run, arguments):
    assert run(*arguments) == "No calls recorded.\n"


def test_sessions_are_listed_latest_first(run, two_sessions):
    assert run().index("new-one") < run().index("old-one")
    assert [each["session"] for each in json.loads(run("--by", "session", "--json"))["sessions"]] == [
        "new-one",
        "old-one",
    ]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--all"], (3, 300, 520)),
        (["--last"], (2, 200, 20)),
        (["--session", "old"], (1, 100, 500)),
        (["--all", "--since", "1h"], (2, 200, 20)),
        (["--all", "--since", "2001-01-01"], (3, 300, 520)),
        (["--all", "--since", "2999-01-01T09:00+02:00"], (0, 0, 0)),
        (["--by", "day", "--caller", "bob"], (1, 100, 500)),
    ],
)
def test_json_totals_cover_what_was_asked(run, two_sessions, arguments, expected):
    totals = json.loads(run(*arguments, "--json"))["totals"]
    assert (totals["calls"], totals["input_tokens"], totals["output_tokens"]) == expected


def test_the_report_shows_tiers_savings_verdicts_and_suspect_steps(run, two_sessions):
    text = run("--all")
    assert line_with(text, "max") == "max 1 100 0% 500 0 $0.0060"
    assert line_with(text, "Effort") == "Effort not enough data"
    assert line_with(text, "Gate") == "Gate -$0.0022"
    assert "1 rejected" in line_with(text, "Verdicts")
    assert line_with(text, "new-one").startswith("new-one 2 7 10 low tier")


def test_an_unknown_price_is_shown_as_unknown(run, add):
    add(call(model="homemade", cost=None), call())
    text = run("--by", "model")
    assert line_with(text, "homemade").endswith(" unknown")
    assert line_with(text, "total").endswith("$0.0011 + unknown")


def test_names_are_neither_markup_nor_control_codes(run, add):
    add(call(model="[/bold]:smile:\x1b[2J", session="\x1b]0;x\x07", cost=None))
    for text in (run(), run("--last", "--by", "model")):
        assert "[/bold]:smile:" in text
        assert "\x1b" not in text


def test_exports_hold_every_call_and_no_formula(run, add):
    models = ["=1+1", " @SUM(A1)", 'a,"b"\n;=c', "-2"]
    add(*(call(model=model, cost=None) for model in models))
    assert [json.loads(line)["model"] for line in run("--export", "jsonl").splitlines()] == models
    rows = list(csv.DictReader(io.StringIO(run("--export", "csv"))))
    assert [row["model"] for row in rows] == ["'=1+1", "' @SUM(A1)", 'a,"b"\n;=c', "'-2"]
    assert rows[0]["cost"] == ""


def test_forget_deletes_the_sessions_calls_and_records(run, two_sessions, records):
    records.put("splice:1", b"text", 60, session="new-one")
    asyncio.run(records.flush())
    assert json.loads(run("--forget", "new-one", "--json")) == {"session": "new-one", "calls": 2, "records": 1}
    assert asyncio.run(records.get("splice:1")) is None
    assert json.loads(run("--all", "--json"))["totals"]["calls"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--session", "nope"], "No session 'nope'"),
        (["--session", "a"], "Several sessions"),
        (["--forget", "a"], "whole id"),
        (["--forget", ""], "needs a session"),
        (["--forget", "ab", "--since", "1d"], "--since and --forget cannot"),
        (["--last", "--all"], "--last and --all cannot"),
        (["--since", "01/02/2027"], "--since must be"),
        (["--limit", "0"], "--limit must be"),
    ],
)
def test_bad_options_name_the_cause(run, add, arguments, message):
    add(call(session="ab"), call(session="ac"))
    assert message in run(*arguments)


async def test_a_report_sees_rows_that_a_running_server_has_not_imported(database, settings, capsys):
    Ledger(database, settings.data_dir).append(call())
    await print_report(settings)
    assert line_with(capsys.readouterr().out, "total").startswith("total 1 100")
