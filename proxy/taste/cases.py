"""The id of a point that was judged, so that agents who meet the same point name it alike."""

import re
import unicodedata

from proxy.taste.fields import fingerprint

SLUG_LENGTH = 40


def case_id(subject: str, position: str) -> str:
    """The words are for people. The hash keeps apart what they lose: punctuation, length and the split."""
    parts = [_normal(subject), _normal(position)]
    slugs = ("-".join(re.findall(r"\w+", part))[:SLUG_LENGTH].rstrip("-") for part in parts)
    return ":".join([*filter(None, slugs), fingerprint(*parts)[:16]])


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold()).split())
