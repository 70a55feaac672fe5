import asyncio
import gzip
import io
import json
import socket

import pytest
import structlog

from proxy.cli.verify import verify
from proxy.errors import Refusal
from proxy.simulator.app import Simulator
from proxy.simulator.script import Fault


@pytest.fixture
async def sim(monkeypatch, tmp_path):
    simulator = Simulator()
    async with simulator.serve() as url:
        monkeypatch.setenv("EFFORTGATE_VERIFIER__MODEL", "deepseek-v4-flash")
        monkeypatch.setenv("EFFORTGATE_VERIFIER__BASE_URL", url)
        monkeypatch.setenv("EFFORTGATE_VERIFIER__API_KEY", "sk-dummy")
        monkeypatch.chdir(tmp_path)
        yield simulator


@pytest.fixture
def run(capsys):
    async def run(*arguments):
        """Returns the exit status and what was printed."""

        def command():
            try:
                return verify([str(argument) for argument in arguments], result_action="return_zero")
            except SystemExit as leaving:
                return leaving.code

        return await asyncio.to_thread(command), capsys.readouterr().out

    yield run
    structlog.reset_defaults()


def labelled(task, command, reward):
    step = {"source": "agent", "tool_calls": [{"tool_name": "bash", "arguments": {"keystrokes": command}}]}
    steps = [{"source": "user", "message": f"For {task}, run `make`."}, step]
    return json.dumps({"task_name": task, "reward": reward, "trajectory": {"steps": steps}})


RUNS = [labelled("a", "ls", 0), labelled("a", "make", 1), labelled("b", "make all", 0), labelled("b", "pwd", 0)]


async def test_compare_reads_files_as_people_save_them(sim, run, tmp_path):
    (tmp_path / "b.txt").write_bytes(b"\xef\xbb\xbfIt\r\nworks.")
    status, out = await run("compare", "Sort.", "It fails.", "@b.txt", "--criterion", "[bold]\x1b[2Jright")
    assert (status, out.startswith("Winner: B")) == (0, True)
    assert "[bold] [2Jright" in out
    assert any("<slot_B>\nIt\nworks.\n" in seen.texts("user")[0] for seen in sim.requests)


@pytest.mark.parametrize(
    ("given", "cause"), [("b.txt", "write @b.txt"), ("@c.txt", "Cannot read"), ("@b.txt", "UTF-8")]
)
async def test_a_file_that_would_be_misread_is_refused(sim, run, tmp_path, given, cause):
    (tmp_path / "b.txt").write_text("It works.", encoding="utf-16")
    with pytest.raises(Refusal, match=cause):
        await run("compare", "Sort.", "It fails.", given)


@pytest.mark.settings({"verifier.model": "deepseek-v4-flash"})
async def test_select_and_track_run_on_a_server(gateway, run, monkeypatch):
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())  # the server shares this process's stdout
    _, out = await run("select", "Sort.", "It fails.", "It works.", "Unsure.", "--url", gateway.url, "--json")
    assert json.loads(out)["ranking"] == [1, 2, 0]
    monkeypatch.setenv("EFFORTGATE_URL", gateway.url)
    _, out = await run("track", "Sort.", "Read.", "Wrote.", "Ran.", "--checkpoint", 1, "--checkpoint", 3, "--json")
    assert json.loads(out)["checkpoints"] == [1, 3]


async def test_a_server_that_is_not_there_is_a_clear_error(run):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(Refusal, match="Cannot reach"):
            await run("compare", "p", "a", "b", "--url", f"http://127.0.0.1:{closed.getsockname()[1]}")


async def test_a_run_that_is_not_accepted_exits_with_3(sim, run, tmp_path):
    messages = [{"role": "user", "content": "Please run `make`."}, {"role": "assistant", "content": "Done."}]
    (tmp_path / "request.json").write_text(json.dumps({"model": "any", "messages": messages}))
    status, out = await run("session", "request.json")
    assert (status, out.startswith("Rejected"), "no step ran it" in " ".join(out.split())) == (3, True, True)


@pytest.mark.parametrize("given", ["-", "@-", "@run.txt", "run.jsonl"])
async def test_messages_are_read_as_messages_in_any_layout_and_under_any_name(sim, run, tmp_path, monkeypatch, given):
    said = {"system": "private", "user": "Say hello.", "assistant": "Hello."}
    messages = [{"role": role, "content": text} for role, text in said.items()]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\n".join(map(json.dumps, messages)).encode())))
    (tmp_path / "run.txt").write_text(f"[ {json.dumps(messages)[1:]}")
    (tmp_path / "run.jsonl").write_text(json.dumps(messages, indent=2))
    assert (await run("session", given))[0] == 0
    assert b"Say hello." in sim.requests[0].raw and b"private" not in sim.requests[0].raw


async def test_a_judge_with_no_address_or_no_key_names_the_setting(sim, run, tmp_path, monkeypatch):
    sim.judge_script(Fault(status=401, message="No key."))
    (tmp_path / "run.txt").write_text("ran it")
    with pytest.raises(Refusal, match=r"verifier\.api_key"):
        await run("session", "run.txt")
    monkeypatch.delenv("EFFORTGATE_VERIFIER__BASE_URL")
    with pytest.raises(Refusal, match=r"verifier\.base_url"):
        await run("session", "run.txt")


async def test_eval_estimates_first_resumes_and_reports(sim, run, tmp_path, monkeypatch):
    monkeypatch.setenv("EFFORTGATE_VERIFIER__CACHE", "false")
    (tmp_path / "runs.jsonl.gz").write_bytes(gzip.compress(("\ufeff" + "\r\n\r\n".join(RUNS)).encode()))
    estimate = json.loads((await run("eval", "runs.jsonl.gz", "--estimate", "--json"))[1])
    assert (estimate["calls"], sim.requests) == (12, [])
    assert 0 < estimate["cost"] < estimate["most_cost"]
    await run("eval", "runs.jsonl.gz", "--limit", 3)
    status, out = await run("eval", "runs.jsonl.gz")
    assert (status, len(sim.requests)) == (0, 12)
    assert "AUROC: 0.833" in out
    assert "0.65 (yours) 1 (33.3%) 0 (0.0%)" in " ".join(out.split())
    assert "pass@1 25.0%, best-of-N 50.0%, oracle 50.0%" in out


async def test_eval_counts_a_run_that_it_could_not_score_in_no_figure(sim, run, tmp_path):
    (tmp_path / "runs.jsonl").write_text("\n".join(RUNS))
    sim.judge_script(Fault(status=413, message="too long"))
    report = json.loads((await run("eval", "runs.jsonl", "--json"))[1])
    assert (report["unscored"], report["accuracy"]["passed"] + report["accuracy"]["failed"]) == (1, 3)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (labelled("c", "ls", 0.5), "line 2: `reward`"),
        ("{", "line 2"),
        ('{"task_name": 1, "reward": 1, "transcript": " "}', "run 2: The transcript is empty"),
    ],
)
async def test_eval_names_a_bad_line_before_it_spends(sim, run, tmp_path, line, cause):
    (tmp_path / "runs.jsonl").write_text(f"{RUNS[0]}\n{line}")
    with pytest.raises(Refusal, match=cause):
        await run("eval", "runs.jsonl")
    assert not sim.requests
