"""How hard a request is, from 0 to 100.

`local` is a small learned model and `heuristic` a keyword rule. `llm` asks a model, and `hybrid` asks it only when the
local model is unsure. Scoring never fails a request: without the model's answer the local score stands, and says why.
"""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from proxy.conversation.asking import ModelClient
from proxy.effort.scorers.heuristic import score_by_keywords
from proxy.effort.scorers.llm import ModelScorer, NoScore
from proxy.effort.scorers.local import shipped_model
from proxy.effort.scorers.score import Score, tier_of
from proxy.settings.effort import EffortSettings

if TYPE_CHECKING:  # the store is slow to import, and `effortgate score` mostly needs none
    from proxy.store.records import Records

__all__ = ["Score", "Scorers", "score_locally", "score_offline", "scorer_endpoint"]

PRESETS = {"minimax": "https://api.minimax.io/v1", "minimax-cn": "https://api.minimaxi.com/v1"}


def score_locally(text: str) -> Score:
    return shipped_model().estimate(text).score


def score_offline(text: str, settings: EffortSettings) -> Score:
    """The best that the settings allow without asking a model."""
    return score_by_keywords(text) if settings.scorer == "heuristic" else score_locally(text)


class Scorers:
    def __init__(self, records: "Records") -> None:
        self._local = shipped_model()  # loaded now, so that no request waits for it
        self._model = ModelScorer(records)

    async def score(
        self,
        text: str,
        settings: EffortSettings,
        caller_id: str,
        client: Callable[[], ModelClient],
        redact_patterns: Sequence[str] = (),
    ) -> Score:
        if settings.scorer == "heuristic":
            return score_by_keywords(text)
        local = self._local.estimate(text)
        if settings.scorer == "local" or (settings.scorer == "hybrid" and local.sure):
            return local.score
        try:
            value = await self._model.score(text, caller_id, client, settings.score_timeout_ms / 1000, redact_patterns)
        except NoScore as why:
            return replace(local.score, scorer=f"local (llm {why})")
        return Score(value, tier_of(value), "llm", ["rated by the scoring model"])


def scorer_endpoint(settings: EffortSettings) -> tuple[str, str | None, str | None]:
    """The scoring model, its base URL and its key."""
    key = settings.scorer_api_key.get_secret_value() if settings.scorer_api_key else None
    if settings.scorer_preset is None:
        return settings.scorer_model or "", settings.scorer_base_url, key
    url = settings.scorer_base_url or PRESETS[settings.scorer_preset]
    if url in PRESETS.values():  # MiniMax's key goes to MiniMax alone
        key = key or os.environ.get("MINIMAX_API_KEY") or None
    return settings.scorer_model or "MiniMax-M3", url, key
