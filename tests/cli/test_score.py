import asyncio
import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
import structlog

from proxy.cli import score as command
from proxy.cli.report import Options, report
from proxy.cli.score import score
from proxy.errors import Refusal
from proxy.simulator import Simulator
from tests.support.talk import EASY, HARD

ROWS = json.dumps({"id": 7, "prompt": HARD, "other": []}) + "\n" + json.dumps({"prompt": "你好"}, ensure_ascii=False)


def printed(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def pipe_in(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def test_the_command_prints_the_score_the_tier_and_the_reasons():
    output = subprocess.check_output([sys.executable, "-m", "proxy", "score", HARD], text=True)
    fields = dict(line.split(maxsplit=1) for line in output.splitlines())
    assert int(fields["score"]) >= 70
    assert fields["tier"] == "max" and "expert work" in fields["reasons"]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("plain.jsonl", ROWS.encode()),
        ("windows.jsonl", f"{ROWS}\n\n".replace("\n", "\r\n").encode("utf-8-sig")),
        ("packed.jsonl.gz", gzip.compress(ROWS.encode())),
        ("from-python.jsonl", ROWS.replace("[]", '[NaN, "\\ud83d"]').encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_row_gets_one_line_in_order(tmp_path, capsys, name, data):
    (tmp_path / name).write_bytes(data)
    score(jsonl=tmp_path / name)
    hard, easy = printed(capsys)
    assert (hard["id"], hard["tier"], easy["tier"], "id" in easy) == (7, "max", "low", False)
    assert 0 <= easy["score"] < hard["score"] <= 100


def test_standard_input_is_a_prompt_or_rows(monkeypatch, capsys):
    pipe_in(monkeypatch, HARD.encode())
    score(json=True)
    pipe_in(monkeypatch, ROWS.encode())
    score(jsonl=Path("-"))
    assert [line["tier"] for line in printed(capsys)] == ["max", "max", "low"]


def test_an_agents_wrapper_is_not_scored(capsys):
    score(f"<system-reminder>{HARD}</system-reminder>{EASY}", json=True)
    assert printed(capsys)[0]["tier"] == "low"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "hi"}', "missing required field `prompt`"),
        (b'{"prompt": null}', "Expected `str`, got `null`"),
        (b'{"prompt": "hi"', "Expecting"),
        (b'{"prompt": "\xe9"}', "utf-8"),
        (b"[" * 200_000, "(recursion|Stack overflow)"),  # the wording varies by Python version
        (b" " * 500_001, "longer than"),
    ],
    ids=range(6),
)
def test_a_bad_row_stops_the_run_and_is_named(tmp_path, monkeypatch, line, cause):
    monkeypatch.setattr(command, "MAX_PROMPT", 500_000)
    (tmp_path / "rows").write_bytes(b'{"prompt": ""}\n' + line)
    with pytest.raises(Refusal, match=f"line 2: .*{cause}"):
        score(jsonl=tmp_path / "rows")


def test_a_missing_or_doubled_input_is_refused(tmp_path):
    with pytest.raises(Refusal, match="no prompt"):
        score(" ")
    with pytest.raises(Refusal, match="Cannot read"):
        score(jsonl=tmp_path / "absent")
    with pytest.raises(Refusal, match="not both"):
        score(EASY, jsonl=tmp_path)


def test_the_settings_choose_the_scorer(monkeypatch, capsys):
    monkeypatch.setenv("EFFORTGATE_EFFORT__SCORER", "heuristic")
    score(EASY, json=True)
    assert printed(capsys)[0]["scorer"] == "heuristic"


async def test_a_scoring_model_is_asked_once_and_metered(monkeypatch, capsys):
    async with Simulator().serve() as url:
        settings = {"SCORER": "llm", "SCORER_MODEL": "deepseek-v4-flash", "SCORER_BASE_URL": url, "SCORER_API_KEY": "k"}
        for name, value in settings.items():
            monkeypatch.setenv(f"EFFORTGATE_EFFORT__{name}", value)
        for _ in range(2):
            await asyncio.to_thread(score, HARD, json=True)
    structlog.reset_defaults()
    assert [line["scorer"] for line in printed(capsys)] == ["llm", "llm"]
    await asyncio.to_thread(report, options=Options(export="jsonl"))
    assert [row["kind"] for row in printed(capsys)] == ["scorer"]
