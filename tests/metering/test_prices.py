from datetime import UTC, datetime

import pytest
from genai_prices import Usage as LibraryUsage
from genai_prices import calc_price

from proxy.conversation.view import Usage
from proxy.metering.prices import Prices
from proxy.settings.metering import Price


@pytest.mark.parametrize("given", [5000, 100_000, 100_001, 272_001, 600_000])
@pytest.mark.parametrize(
    ("model", "provider", "listed_as"),
    [
        ("gpt-6.2-sol", "openai", "openai"),
        ("claude-haiku-5-5", None, "anthropic"),
        ("MiniMax-M3", "minimax", "minimax"),
        ("glm-5.3", "zai", "zai"),
        ("kimi-k3", "kimi", "moonshotai"),
        ("gemini-4-argon", "gemini", "google"),
        ("grok-4.7", "xai", "x-ai"),
    ],
)
def test_cost_agrees_with_the_library_in_every_context_tier(model, provider, listed_as, given):
    cost = Prices().rates(model, provider, given, {}).cost(Usage(given, cached=3000, cache_write=1000, output=700))
    usage = LibraryUsage(input_tokens=given, cache_read_tokens=3000, cache_write_tokens=1000, output_tokens=700)
    assert cost == pytest.approx(float(calc_price(usage, model, provider_id=listed_as).total_price))


async def test_cached_rates_follow_the_time_of_day(monkeypatch):
    prices = Prices()
    await prices.warm()

    def output_price(*clock):
        monkeypatch.setattr("time.time", datetime(2027, 1, 2, *clock, tzinfo=UTC).timestamp)
        return prices.rates("deepseek-v4-pro", "deepseek", 1, {}).output

    assert output_price(0, 59, 59) * 2 == output_price(1, 0, 0) == output_price(4, 0, 0) * 2


def test_long_lived_cache_writes_cost_more():
    rates = Prices().rates("claude-sonnet-5-5", "anthropic", 1000, {})
    assert rates.cost(Usage(1000, cache_write=1000, cache_write_long=400)) == pytest.approx((600 * 2.5 + 400 * 4) / 1e6)


def test_a_cost_that_the_provider_states_wins():
    assert Prices().rates("openai/gpt-6.2-sol", "openrouter", 1, {}).cost(Usage(1000, cost=0.5)) == 0.5


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("no-such-model", None),
        ("", "openai"),
        ("gpt-6.2-sol", "anthropic"),
        ("glm-5.3", "ollama"),
        ("gpt-5" * 99, None),
    ],
)
def test_an_unknown_price_is_none(model, provider):
    assert Prices().rates(model, provider, 1, {}) is None


def test_an_override_by_name_beats_one_by_pattern_which_beats_the_table():
    overrides = {"GPT-*": Price(input=1, output=2), "gpt-6.2-sol": Price(input=0, output=0)}
    usage = Usage(1_000_000, cached=500_000, output=1_000_000)
    assert Prices().rates("gpt-6.2-sol", "openai", 1, overrides).cost(usage) == 0
    assert Prices().rates("gpt-5.5", "openai", 1, overrides).cost(usage) == pytest.approx(3)
