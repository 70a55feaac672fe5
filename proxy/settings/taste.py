"""The `taste` section, and the name of a domain, which keys and rules share."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from proxy.settings.section import Section


def _check_domain(name: str) -> str:
    name = name.strip().lower()
    if not re.fullmatch(r"\w[\w .:/+#-]{0,63}", name):
        raise ValueError("must be 1 to 64 letters, digits, spaces or _.:/+#- and start with a letter or digit")
    return name


Domain = Annotated[str, AfterValidator(_check_domain)]


class TasteSettings(Section):
    rules_file: Path | None = None
    default_domain: Domain | None = None
