import re
import tomllib
from pathlib import Path

import pytest

from proxy.settings import Settings, Sources
from proxy.settings.sources import _names

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_every_setting_is_documented():
    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in PAGES)))
    assert [name for name in _names(Settings, "NAME") if name.rpartition(".")[2] not in words] == []


@pytest.mark.parametrize("page", ["settings", "effort", "deploy", "metering"])
def test_the_examples_of_settings_are_valid(page):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        assert Sources(file=tomllib.loads(example)).settings() != Settings()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, fragment in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if fragment:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert fragment in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], path
