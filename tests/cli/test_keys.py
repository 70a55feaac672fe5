import json

import pytest

from proxy.cli.keys import keys
from proxy.errors import Refusal


@pytest.fixture
def run(capsys):
    def run(*arguments):
        keys(arguments, result_action="return_value", exit_on_error=False)
        return capsys.readouterr().out

    return run


def test_a_key_is_printed_once_then_listed_and_revoked(run):
    made = json.loads(run("create", "ci", "--role", "arbiter", "--models", "a*,b", "--budget", "5", "--json"))
    assert made["key"].startswith("eg-")
    listing = run("list", "--json")
    assert made["key"] not in listing
    [key] = json.loads(listing)["keys"]
    assert (key["role"], key["models"], key["spent"], key["revoked_at"]) == ("arbiter", ["a*", "b"], 0, None)
    assert json.loads(run("revoke", "ci", "--json"))["id"] == made["id"]
    assert "revoked" in run("list")


def test_plain_output_is_the_key_alone_and_names_stay_text(run):
    assert len(run("create", "[red]x:smile:", "--budget", "0").split()) == 1
    listing = run("list")
    assert "[red]x:smile:" in listing and "$0.00 of $0.00" in listing


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["create", " "], "name"),
        (["create", "a\x1b[2J"], "name: must be printable"),
        (["create", "a", "--rate", "0"], "rate"),
        (["create", "a", "--budget", "nan"], "budget"),
        (["create", "a", "--domain", ""], "domain"),
        (["create", "a", "--models", ""], "models"),
        (["revoke", "nobody"], "No active key"),
    ],
)
def test_bad_input_names_its_cause(run, arguments, cause):
    with pytest.raises(Refusal, match=cause):
        run(*arguments)
    assert json.loads(run("list", "--json")) == {"keys": []}
