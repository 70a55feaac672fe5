"""How hard a request is, from 0 to 100."""

import os
from collections.abc import Callable

from proxy.conversation.asking import ModelClient
from proxy.effort.scorers.heuristic import score_by_keywords
from proxy.effort.scorers.score import Score
from proxy.settings.effort import EffortSettings
from proxy.store.records import Records

__all__ = ["Score", "Scorers", "score_locally", "scorer_endpoint"]

PRESETS = {"minimax": "https://api.minimax.io/v1", "minimax-cn": "https://api.minimaxi.com/v1"}


def score_locally(text: str) -> Score:
    return score_by_keywords(text)


class Scorers:
    def __init__(self, records: Records) -> None:
        self._records = records

    async def score(
        self, text: str, settings: EffortSettings, caller_id: str, client: Callable[[], ModelClient]
    ) -> Score:
        return score_locally(text)


def scorer_endpoint(settings: EffortSettings) -> tuple[str, str | None, str | None]:
    """The scoring model, its base URL and its key."""
    key = settings.scorer_api_key.get_secret_value() if settings.scorer_api_key else None
    if settings.scorer_preset is None:
        return settings.scorer_model or "", settings.scorer_base_url, key
    url = settings.scorer_base_url or PRESETS[settings.scorer_preset]
    if url in PRESETS.values():  # MiniMax's key goes to MiniMax alone
        key = key or os.environ.get("MINIMAX_API_KEY") or None
    return settings.scorer_model or "MiniMax-M3", url, key
