"""A request, split at its top level and into history items."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Raw, Struct

from proxy.protocols.large import LARGE, encode_in_pieces
from proxy.protocols.rawjson import Json, edited, encode, reveal_surrogates

WRITTEN_AT_ONCE = 4 * LARGE  # writing only copies, so it can take more than reading before streams notice


class Traits(Struct, kw_only=True):
    """What a request's options mean, in any protocol."""

    model: str
    stream: bool = False
    tools: bool = False
    output_limit: int | None = None
    effort: str | None = None  # the level that it names, or "auto"
    says_auto: bool = False  # true also where a switch for thinking outranks the word
    thinks: bool = False  # it turns thinking on, whether or not it names a level
    budget: bool = False  # it names effort as a number of tokens
    sampling: bool = False  # it has options that models refuse while they reason
    forced_tool: bool = False
    structured: bool = False  # a program reads the reply's text
    prefill: bool = False  # its history ends in the start of the reply
    several: bool = False  # more than one reply is asked for
    housekeeping: bool = False  # compaction or a pre-warm
    background: bool = False  # the reply is fetched later
    fixed_effort: bool = False  # the API refuses any effort on this request
    markers_allowed: bool = True
    continues: str = ""  # the provider's name for the history that this request adds to
    shared_log: bool = False  # the provider adds every reply to that history, a rejected one too
    stored: bool = False  # the provider keeps the reply, so a later request may continue it


class Request(Struct):
    body: bytes
    fields: dict[str, Raw]
    options: Json  # the small fields, decoded
    items_field: str
    items: Sequence[Raw]
    traits: Traits
    hides_surrogates: bool

    def encode(self, items: Sequence[Raw], changes: Mapping[str, Any]) -> bytes:
        if items is not self.items:
            changes = {**changes, self.items_field: items}
        if not changes:
            return self.body
        body = edited(self.fields, changes, encode_in_pieces if len(self.body) > WRITTEN_AT_ONCE else encode)
        return reveal_surrogates(body) if self.hides_surrogates or items is not self.items else body
