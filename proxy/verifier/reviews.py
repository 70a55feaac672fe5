"""The details behind a verdict, kept for the console. They hold the judge's words, so they expire like other text."""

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
    records.put(f"verifier:review:{request_id}:{attempt}", msgspec.json.encode(review), days * DAY, review.session)


def keep_best_of(records: Records, request_id: str, attempt: int, session: str, held: Tournament, days: int) -> None:
    records.put(f"verifier:best-of:{request_id}:{attempt}", msgspec.json.encode(held), days * DAY, session)


async def read_review(records: Records, request_id: str, attempt: int) -> Review | None:
    """Show it only to admins, and to the caller that it names."""
    review_key, best_of_key = (f"verifier:{kind}:{request_id}:{attempt}" for kind in ("review", "best-of"))
    stored = await records.get_many([review_key, best_of_key])
    if review_key not in stored:
        return None
    review = msgspec.json.decode(stored[review_key], type=Review)
    if best_of_key in stored:
        review.best_of = msgspec.json.decode(stored[best_of_key], type=Tournament)
    return review
