"""The `taste` section."""

from pathlib import Path

from proxy.settings.section import Section


class TasteSettings(Section):
    rules_file: Path | None = None
    default_domain: str | None = None
