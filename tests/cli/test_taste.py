import json

import pytest

from proxy.cli.keys import keys
from proxy.cli.taste import taste
from proxy.errors import Refusal

EVIDENCE = ["--case", "c1", "--anchor", "a.py:1", "--reason", "It reads\nwell.", "--model", "m"]


@pytest.fixture
def run(capfd):
    def run(*arguments, app=taste):
        app([str(each) for each in arguments], result_action="return_value", exit_on_error=False)
        return capfd.readouterr().out

    return run


@pytest.fixture
def become(run, monkeypatch):
    def become(name, role="agent"):
        monkeypatch.setenv("EFFORTGATE_KEY", run("create", name, "--role", role, app=keys).strip())

    return become


def propose(run):
    wording = ["--clause", "Names [b]here.", "--candidates", "snake, lower", "camel", "--selected", "camel"]
    return json.loads(run("propose", "code", "names", *wording, *EVIDENCE, "--json"))["proposal_id"]


def test_a_rule_goes_from_proposal_to_ruling(run, become):
    with pytest.raises(Refusal, match="need an effortgate key"):
        propose(run)
    become("author")
    proposal = propose(run)
    assert "does not count" in run("endorse", proposal, 1, "--verdict", "camel", *EVIDENCE)
    for name, verdict in (("ann", "camel"), ("bob", "snake, lower")):
        become(name)
        assert "chose" not in run("blind", proposal) + run("list")
        run("endorse", proposal, 1, "--verdict", "snake, lower", *EVIDENCE)
        assert run("record", "code", "names", "--verdict", verdict, *EVIDENCE).startswith("Recorded")
    become("person", "arbiter")
    queue = run("queue")
    assert "bob voted snake, lower: It reads well." in queue and "ann judged camel" in queue
    assert "effective" in run("resolve", proposal, 1, "accept", "--verdict", "snake, lower", "--reason", "Yes.")
    assert "(by a ruling, ratified)\n    Names [b]here. -> snake, lower" in run("rules")


def test_case_prints_the_id_alone(run):
    assert (
        run("case", "Login  page", "Title") == json.loads(run("case", "login page", "title", "--json"))["case"] + "\n"
    )


def test_history_moves_to_another_store_from_a_file_saved_on_windows(run, become, tmp_path, monkeypatch):
    become("author")
    propose(run)
    path = tmp_path / "history.jsonl"
    assert json.loads(run("export", path, "--json")) == {"exported": 1}
    with pytest.raises(Refusal, match="File exists"):
        run("export", path)
    original = path.read_text()
    path.write_bytes(original.replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    monkeypatch.setenv("EFFORTGATE_DATA_DIR", str(tmp_path / "other"))
    assert [json.loads(run("import", path, "--json"))["imported"] for _ in range(2)] == [1, 0]
    assert run("export") == original
    with pytest.raises(Refusal, match="No such file"):
        run("import", tmp_path / "missing")
