"""Takes secrets out of text before it reaches a judge or the store. Time is linear in the text: all of it is RE2.

RE2 lets other threads run while it searches. Encoding and decoding do not, so they go a block at a time.
"""

import codecs
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, AnyStr

import re2

from proxy.errors import Refusal

MASK = b"[redacted]"
LONGEST_KEY = 16_000  # bytes; a 16,384-bit RSA key with line numbers
BLOCK = 2**17  # no single pass over this much keeps the event loop waiting for long

_NAME = (
    r"(?i:secret|passw(?:or)?d|passphrase|_pass|_pwd|token|credentials?|cookie|密码|密钥"
    r"|(?:api|access|account|secret|private|signing|encryption|license|master)[_-]?key(?:_base)?)"
)
# JSON inside a JSON string, as in a tool call's arguments, has its quotes escaped.
_QUOTED = r"""\\"(?:[^"\\\n]|\\[^"\n])+\\"|"(?:[^"\\\n]|\\.)+"|'[^'\n]+\'"""
_BARE = r"""[^\s"'\\=>,;&{\[][^\s"'\\]*"""
_IS = r"""\\?["']?\]?[ \t]*(?:: ?str ?=|:=|=>|[:=]|：)[ \t]*"""
_KEYS = (
    r"(?:sk|rk|pk)[-_](?:live_|test_)?[A-Za-z0-9_-]{20,}",
    r"(?:eg-|xai-|gsk_|hf_|nvapi-|pplx-|tvly-|AIza|ya29\.)[A-Za-z0-9_-]{20,}",
    r"(?:npm_|pypi-|glpat-|gh[pousr]_|github_pat_|xox[abeprs]-|whsec_)[A-Za-z0-9_-]{20,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"[0-9a-f]{32}\.[A-Za-z0-9]{16}",  # Z.ai
    r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",  # JSON Web Token, MiniMax's keys among them
)
# In each form, the one group is the secret, or in the first what comes before it.
_FORMS = (
    r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----)",
    r"""(?i:authorization)\\?["']?[ \t]*[:=][ \t]*\\?["']?(?i:bearer|basic|token)[ \t]+([^\s"'\\]+)""",
    r"(?i:\bbearer)[ \t]+([A-Za-z0-9._~+/=-]{16,})",
    r"""://[^\s:/@"']*:([^\s/"']+)@""",
    r"://([A-Za-z0-9_-]{20,})@",
    r"""(?i:cookie)\\?["']?:[ \t]*\\?["']?([\w.-]+=[^\r\n"'\\]+)""",
    r""" (?:-u|--user)[ =]\\?["']?[A-Za-z][\w.@-]*:([^\s"'\\]+)""",  # curl
    rf"<{_NAME}>([^<\n]+)</",
    rf"""{_NAME}{_IS}(b?(?:{_QUOTED})|{_BARE})""",
    rf"""{_NAME}\\?["']?,?(?:\s|\\n)+\\?["']?value{_IS}({_QUOTED}|{_BARE})""",  # Kubernetes's and ECS's env
    rf"""--[a-z-]*{_NAME}[ \t]+({_QUOTED}|[^\s"'\\-][^\s"'\\]*)""",
    rf"(?:\b|\\n)({'|'.join(_KEYS)})",
)
_SECRETS = re2.compile("|".join(_FORMS).encode())
# These names often hold no secret, so only a value that looks random counts.
_LOOSE_NAME = r"(?i:key|secret|token|passw(?:or)?d|pass|pwd|auth|authorization|sig|signature)(?:_\w+)?"
_SUSPECTS = re2.compile(rf"""{_LOOSE_NAME}{_IS}\\?["']?([A-Za-z0-9_+/=.-]{{20,}})""".encode())
_KEY_LINE = re2.compile(rb"[A-Za-z0-9+/=]{20,}")
_HEX = re2.compile(rb"[0-9a-fA-F-]{24}")
_DIGIT_INSIDE = re2.compile(rb"[0-9][A-Za-z]")
# What stands after `token =` in source code is no secret, and a judge needs to read it.
_CODE = re2.compile(
    rb"""(?:\\?["'])?(?:\$[{(]?[A-Z_]+[})]?|None|null|[Tt]rue|[Ff]alse|str|string|int)(?:\\?["'])?[,;:)}]*"""
    rb"|\$\([a-z]+|[a-z_]+(?:\.[a-z_]+)*[(\[](?:[a-z_.,]*[)\]][,;:)]*)?"
)


def redact(text: str, patterns: Sequence[str] = ()) -> str:
    """`patterns` are users' own, in RE2 syntax; whatever they match is masked whole."""
    data = b"".join([block.encode(errors="replace") for block in _blocks(text)])
    spans = [match.span() for pattern in patterns for match in compile_pattern(pattern).finditer(data)]
    spans += [match.span(1) for match in _SUSPECTS.finditer(data) if _looks_random(match[1])]
    for match in _SECRETS.finditer(data):
        start, end = match.span(match.lastindex)
        if match.lastindex == 1:
            spans += _key_body(data, end)
        elif not _CODE.fullmatch(data[start:end]):
            spans.append(_inside_quotes(data, start, end))
    return "".join(codecs.iterdecode(_blocks(_masked(data, spans)), "utf-8", errors="replace"))


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(errors="replace"), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise Refusal(400, "invalid_pattern", f"A redaction pattern is not valid RE2: {cause}") from None


def _blocks(text: AnyStr) -> Iterator[AnyStr]:
    return (text[start : start + BLOCK] for start in range(0, len(text), BLOCK))


def _key_body(data: bytes, start: int) -> list[tuple[int, int]]:
    """Agents show a file with line numbers, as a diff or as a string in code, so anything may stand between lines."""
    end = data.find(b"-----", start, start + LONGEST_KEY)
    lines = [line.span() for line in _KEY_LINE.finditer(data, start, start + LONGEST_KEY if end < 0 else end)]
    return [(start, end)] if lines and end >= 0 else lines


def _looks_random(value: bytes) -> bool:
    mixed = value.lower() != value != value.upper() and _DIGIT_INSIDE.search(value)
    return bool(mixed or _HEX.search(value))


def _inside_quotes(data: bytes, start: int, end: int) -> tuple[int, int]:
    start += data.startswith((b'b"', b"b'", b'b\\"'), start, end)
    quote = 2 if data.startswith(b'\\"', start) else 1 if data.startswith((b'"', b"'"), start) else 0
    return start + quote, end - quote


def _masked(data: bytes, spans: list[tuple[int, int]]) -> bytes:
    parts: list[bytes] = []
    done = 0
    for start, end in sorted(spans):
        if end > max(start, done):
            if start > done or not parts:
                parts += (data[done:start], MASK)
            done = end
    return b"".join((*parts, data[done:]))
