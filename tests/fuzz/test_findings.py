"""Needs no atheris. A target's own assertions are the checks."""

from pathlib import Path

import pytest

from tests.fuzz.targets import open_target

FINDINGS = sorted(Path(__file__).with_name("findings").glob("*/*"))


@pytest.mark.parametrize("path", FINDINGS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_input_that_once_found_a_fault_finds_none(path, tmp_path):
    with open_target(path.parent.name, tmp_path) as target:
        target(path.read_bytes())
