"""The details behind a verdict, kept for the console. They hold the judge's words, so they expire like other text."""

from collections.abc import Collection

import msgspec
from msgspec import Struct, field

from proxy.store.records import DAY, Records
from proxy.verifier.results import Match, Progress, SessionCheck, Stats


class Tournament(Struct):
    """`scores`, `winner` and the matches refer to places in `ids`."""

    ids: list[str]
    labels: list[str]
    scores: list[float]
    winner: int | None  # None: a tie
    matches: list[Match]


class Review(Struct, kw_only=True):
    caller_id: str
    session: str
    judge: str
    status: str = ""
    why: str = ""
    error: str = ""  # what stopped the review, with the provider's words
    check: SessionCheck | None = None
    tournaments: list[Tournament] = []
    progress: Progress | None = None
    best_of: Tournament | None = None
    feedback: str = ""
    draft: str = ""  # only with `console.keep_text`
    stats: Stats = field(default_factory=Stats)


def keep_review(records: Records, request_id: str, attempt: int, review: Review, days: int) -> None:
    records.put(_key("review", request_id, attempt), msgspec.json.encode(review), days * DAY, review.session)


def keep_best_of(records: Records, request_id: str, attempt: int, session: str, held: Tournament, days: int) -> None:
    records.put(_key("best-of", request_id, attempt), msgspec.json.encode(held), days * DAY, session)


async def read_reviews(records: Records, wanted: Collection[tuple[str, int]]) -> dict[tuple[str, int], Review]:
    """By request id and attempt. Show one only to admins, and to the caller that it names."""
    stored = await records.get_many([_key(kind, *stop) for stop in wanted for kind in ("review", "best-of")])
    found = {}
    for stop in wanted:
        if review := stored.get(_key("review", *stop)):
            found[stop] = msgspec.json.decode(review, type=Review)
            if best_of := stored.get(_key("best-of", *stop)):
                found[stop].best_of = msgspec.json.decode(best_of, type=Tournament)
    return found


def _key(kind: str, request_id: str, attempt: int) -> str:
    return f"verifier:{kind}:{request_id}:{attempt}"
