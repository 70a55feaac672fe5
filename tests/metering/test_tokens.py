import os
import threading

import pytest

from proxy.metering import tokens
from proxy.metering.tokens import DATA_FILE, estimate_tokens

REAL_DATA = os.environ.get("TIKTOKEN_CACHE_DIR", "")


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("tiktoken.load.read_file", lambda url: pytest.fail(f"downloads {url}"))
    return tmp_path / DATA_FILE


@pytest.mark.parametrize(("text", "count"), [("", 0), ("a", 1), ("你好世界", 3), ("\ud800", 1)])
async def test_without_data_tokens_are_estimated_by_length(text, count):
    assert await estimate_tokens(text) == count


async def test_long_text_is_sampled_across_its_whole_length():
    assert await estimate_tokens("a" * 1_000_000 + "好" * 1_000_000) == pytest.approx(1_000_000, rel=0.05)


async def test_damaged_data_is_neither_used_nor_replaced(data):
    data.write_text("damaged")
    assert await estimate_tokens("abcdefgh") == 2
    assert data.read_text() == "damaged"


async def test_a_tokenizer_that_is_still_loading_is_not_waited_for(data, monkeypatch):
    data.touch()
    loaded = threading.Event()
    monkeypatch.setattr(tokens, "WAIT_SECONDS", 0.01)
    monkeypatch.setattr(tokens, "_encoding", lambda _: loaded.wait())
    assert await estimate_tokens("abcdefgh") == 2
    loaded.set()


@pytest.mark.skipif(not os.path.isfile(os.path.join(REAL_DATA, DATA_FILE)), reason="needs TIKTOKEN_CACHE_DIR")
async def test_with_data_tiktoken_counts(monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", REAL_DATA)
    monkeypatch.setattr(tokens, "WAIT_SECONDS", 60)
    assert await estimate_tokens("hello wonderful world") == 3
    assert await estimate_tokens("<|endoftext|>") > 1
