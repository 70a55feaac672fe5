"""The settings page's forms, and how a value goes to and from one."""

from dataclasses import dataclass
from typing import Literal, get_args, get_origin

from proxy.conversation.caller import KEY_PREFIX
from proxy.errors import SettingsError
from proxy.server.live_settings import value_of
from proxy.settings import Settings
from proxy.settings.upstreams import PRESETS

Kind = Literal["switch", "choice", "number", "text", "address", "key"]
LONGEST = {"number": 24, "key": 4000}
LONGEST_TEXT = 500


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    kind: Kind
    help: str = ""
    empty: str = ""  # what having no value means

    @property
    def suggestions(self) -> str:
        """The id of the page's list of values to pick from."""
        return "presets" if self.kind == "address" else "models" if self.name == "verifier.model" else ""

    @property
    def choices(self) -> tuple[str, ...]:
        section, name = self.name.split(".")
        model = Settings.model_fields[section].default
        annotation = type(model).model_fields[name].annotation
        return get_args(annotation if get_origin(annotation) is Literal else get_args(annotation)[0])

    def text(self, settings: Settings, *, in_full: bool) -> str:
        """A key is never read back. An address may have one in its query, which is for admins alone."""
        value = value_of(settings, self.name)
        if self.kind == "switch":
            return "on" if value else ""
        if value is None or self.kind == "key":
            return ""
        return str(value).partition("?")[0] if self.kind == "address" and not in_full else str(value)

    def parse(self, text: str) -> str | bool | None:
        if len(text) > (longest := LONGEST.get(self.kind, LONGEST_TEXT)):
            raise SettingsError(f"Setting {self.name}: must be at most {longest} characters")
        if not text.isprintable() or (self.kind in ("key", "address") and " " in text):
            raise SettingsError(f"Setting {self.name}: holds a space, a line break or an invisible character")
        if self.kind == "key" and (text.startswith(KEY_PREFIX) or not text.isascii()):
            raise SettingsError(f"Setting {self.name}: must be the provider's key, in ASCII, not an effortgate key")
        if self.kind == "switch":
            return bool(text)
        return (PRESETS.get(text.lower(), text) if self.kind == "address" else text) or None


@dataclass(frozen=True)
class Form:
    title: str
    about: str
    fields: tuple[Field, ...]


_ADDRESS = "A preset's name or a base URL. A key never follows it to another host."
FORMS = {
    "judge": Form(
        "Judge",
        "The model that checks an agent's work. By default, the agent's own model with the agent's own key.",
        (
            Field("verifier.base_url", "Provider", "address", _ADDRESS, "the upstream"),
            Field("verifier.api_key", "Key", "key", "Stored, and never shown again."),
            Field("verifier.model", "Model", "text", empty="the agent's own"),
            Field("verifier.effort", "Reasoning effort", "choice"),
            Field("verifier.protocol", "Protocol", "choice", empty="automatic"),
            Field("verifier.concurrency", "Calls at once", "number", "In each process."),
            Field("verifier.cache", "Reuse scores for the same evidence", "switch"),
        ),
    ),
    "gate": Form(
        "Gate",
        "When an agent says it is done, the judge looks first, and may send it back to work.",
        (
            Field("verifier.enabled", "Verify agents' work", "switch"),
            Field("verifier.mode", "Mode", "choice", "Manual checks on request. Strict withholds what does not pass."),
            Field("verifier.threshold", "Threshold", "number", "The score that work needs, from 0 to 1."),
            Field("verifier.max_rounds", "Rounds", "number", "How often one task may be sent back."),
            Field("verifier.max_cost_per_task", "Budget for a task", "number", "In USD."),
            Field("verifier.best_of", "Best of", "number", "Replies to sample and choose from. Each is billed."),
        ),
    ),
    "effort": Form(
        "Effort",
        "How much reasoning each request gets.",
        (
            Field("effort.enabled", "Set reasoning effort", "switch"),
            Field("effort.level", "Level", "choice", "Auto goes by each request's score."),
            Field("effort.control_share", "Control group", "number", "The share of sessions left alone, from 0 to 1."),
            Field("effort.floor", "Lowest automatic tier", "choice"),
            Field("effort.ceiling", "Highest automatic tier", "choice"),
            Field("effort.shadow", "Shadow mode: record the choice, and change nothing", "switch"),
        ),
    ),
    "scorer": Form(
        "Scorer",
        "Rates each request from 0 to 100. Local and heuristic are free; llm and hybrid ask a model.",
        (
            Field("effort.scorer", "Scorer", "choice"),
            Field("effort.scorer_model", "Model", "text", "For llm and hybrid.", "none"),
            Field("effort.scorer_base_url", "Provider", "address", _ADDRESS, "the upstream"),
            Field("effort.scorer_api_key", "Key", "key", "Stored, and never shown again."),
        ),
    ),
    "badge": Form(
        "Badge and text",
        "The line that ends a turn's last reply, and what this console may show of a conversation.",
        (
            Field("badge.mode", "Badge", "choice", "Auto adds it to streams and for known agents."),
            Field("badge.link", "Link the badge to its reply in this console", "switch"),
            Field("console.keep_text", "Keep requests, replies and rejected drafts, redacted", "switch"),
        ),
    ),
}
