"""Prices by model: the settings' overrides, else the table that genai-prices ships. Nothing is fetched."""

import asyncio
import time
from bisect import bisect_left
from collections.abc import Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct

from proxy.conversation.view import Usage
from proxy.settings.metering import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

MILLION = 1e6
MAX_NAME = 200  # callers choose model names, and no priced one is longer
CACHED_MODELS = 1024
PROVIDER_IDS = {"kimi": "moonshotai", "gemini": "google", "xai": "x-ai"}
UNPRICED_PROVIDERS = ("ollama",)  # a maker's list price says nothing of a model run at home


class Rates(Struct, frozen=True):
    """USD a token."""

    input: float
    cached: float
    cache_write: float
    cache_write_long: float
    output: float

    def cost(self, usage: Usage) -> float:
        if usage.cost is not None:
            return usage.cost
        return (
            max(usage.input - usage.cached - usage.cache_write, 0) * self.input
            + usage.cached * self.cached
            + max(usage.cache_write - usage.cache_write_long, 0) * self.cache_write
            + usage.cache_write_long * self.cache_write_long
            + usage.output * self.output
        )


class _Schedule(Struct):
    """`rates[i]` applies to a request whose input is above `i` of the thresholds."""

    thresholds: list[int]
    rates: list[Rates]


class Prices:
    def __init__(self) -> None:
        self._model = lru_cache(CACHED_MODELS)(_find_model)
        self._schedule = lru_cache(CACHED_MODELS)(self._schedule_at)

    def rates(
        self, model: str, provider: str | None, input_tokens: int, overrides: Mapping[str, Price]
    ) -> Rates | None:
        """The rates in force now, or None where they are unknown."""
        if overrides and (price := _override(model, overrides)):
            return _rates(price.input, price.output, price.cached, price.cache_write, None)
        if len(model) > MAX_NAME or not (schedule := self._schedule(model, provider, int(time.time() // 60))):
            return None
        return schedule.rates[bisect_left(schedule.thresholds, input_tokens)]

    async def warm(self) -> None:
        """Loads the table off the event loop, which the first call of `rates` would otherwise do on it."""
        await asyncio.to_thread(_providers)

    def _schedule_at(self, model: str, provider: str | None, minute: int) -> _Schedule | None:
        info = self._model(model, provider)
        return _schedule(info.get_prices(datetime.fromtimestamp(minute * 60, UTC))) if info else None


def _override(model: str, overrides: Mapping[str, Price]) -> Price | None:
    matches = (price for pattern, price in overrides.items() if fnmatchcase(model.lower(), pattern.lower()))
    return overrides.get(model) or next(matches, None)


def _providers() -> "list[Provider]":
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers


def _find_model(model: str, provider: str | None) -> "ModelInfo | None":
    """Not the library's own look-up, which remembers every name that it is ever given."""
    from genai_prices.data_snapshot import find_provider_by_id

    if provider in UNPRICED_PROVIDERS:
        return None
    providers, name = _providers(), model.lower().removeprefix("models/")
    seller = find_provider_by_id(providers, PROVIDER_IDS.get(provider, provider)) if provider else None
    if seller and (listed := seller.find_model(name, all_providers=providers)):
        return listed
    if seller and seller.id != "openrouter":
        return None
    # A gateway passes the maker's list price on.
    name = name.rpartition("/")[2]
    makers = (maker for maker in providers if maker.model_match and maker.model_match.is_match(name))
    return next((maker.find_model(name, all_providers=providers) for maker in makers), None)


def _schedule(price: "ModelPrice") -> _Schedule | None:
    from genai_prices.types import TieredPrices, calc_unit_price

    parts = (price.input_mtok, price.output_mtok, price.cache_read_mtok, price.cache_write_mtok)
    listed = (*parts, price.cache_write_1h_mtok)
    if price.input_mtok is None and any(value is not None for value in vars(price).values()):
        return None  # sold by the hour or the page; a model with no price at all is a free one

    def rates_for(input_tokens: int) -> Rates:
        fresh, output, *cache = (None if p is None else float(calc_unit_price(p, 1, input_tokens, 1)) for p in listed)
        return _rates(fresh or 0, output or 0, *cache)

    thresholds = sorted({tier.start for part in listed if isinstance(part, TieredPrices) for tier in part.tiers})
    return _Schedule(thresholds, [rates_for(0), *(rates_for(start + 1) for start in thresholds)])


def _rates(fresh: float, output: float, cached: float | None, write: float | None, write_long: float | None) -> Rates:
    """From USD per million tokens."""
    write = fresh if write is None else write
    listed = (fresh, fresh if cached is None else cached, write, write if write_long is None else write_long, output)
    return Rates(*(price / MILLION for price in listed))
