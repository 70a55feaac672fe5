"""Token counts for calls whose provider gave no usage. The tokenizer's data is never downloaded."""

import asyncio
import hashlib
import math
import os
import tempfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tiktoken import Encoding

# The name and hash under which tiktoken keeps o200k_base. It would download a copy that is missing or damaged.
DATA_FILE = "fb374d419588a4632f3f557e76b4b70aebbca790"
DATA_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
BYTES_PER_TOKEN = 4
PIECE_CHARS = 1024
MAX_PIECES = 32  # longer text is sampled, so that counting takes the same time at any size
WAIT_SECONDS = 0.25  # the reply's last byte waits for the count


async def estimate_tokens(text: str) -> int:
    """By tiktoken where its data is on this machine and loaded in time, else by length."""
    if not text:
        return 0
    pieces = _sample(text)
    counted = await _count_in_time(pieces) or sum(len(p.encode(errors="replace")) for p in pieces) / BYTES_PER_TOKEN
    return math.ceil(counted * len(text) / sum(map(len, pieces)))


def _sample(text: str) -> list[str]:
    stride = max(PIECE_CHARS, math.ceil(len(text) / MAX_PIECES))
    return [text[start : start + PIECE_CHARS] for start in range(0, len(text), stride)]


async def _count_in_time(pieces: list[str]) -> int | None:
    default = os.environ.get("DATA_GYM_CACHE_DIR", os.path.join(tempfile.gettempdir(), "data-gym-cache"))
    folder = os.environ.get("TIKTOKEN_CACHE_DIR", default)
    if not folder or not os.path.isfile(data := os.path.join(folder, DATA_FILE)):
        return None
    try:
        return await asyncio.wait_for(asyncio.to_thread(_count, pieces, data), WAIT_SECONDS)
    except OSError:  # the time-out is one too
        return None


def _count(pieces: list[str], data: str) -> int | None:
    encoding = _encoding(data)
    return sum(len(encoding.encode_ordinary(piece)) for piece in pieces) if encoding else None


@cache
def _encoding(data: str) -> "Encoding | None":
    if hashlib.sha256(Path(data).read_bytes()).hexdigest() != DATA_SHA256:
        return None
    import tiktoken

    return tiktoken.get_encoding("o200k_base")
