"""The `taste` section, and the name of a domain, which keys and rules share."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from proxy.settings.section import Section


def domain_name(given: str) -> str:
    return unicodedata.normalize("NFKC", given.strip()[:256]).lower()


def _check_domain(given: str) -> str:
    name = domain_name(given)
    if not re.fullmatch(r"\w[\w .:/+#-]{0,63}", name):
        raise ValueError("must be 1 to 64 letters, digits, spaces or _.:/+#- and start with a letter or digit")
    return name


Domain = Annotated[str, AfterValidator(_check_domain)]


class TasteSettings(Section):
    rules_file: Path | None = None
    default_domain: Domain | None = None
