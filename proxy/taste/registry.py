"""The rules that a team keeps in a file. An edit takes effect by itself; a broken edit leaves the last good rules."""

import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import structlog
from pydantic import ConfigDict, TypeAdapter, ValidationError

from proxy.errors import SettingsError
from proxy.taste.events import Wording
from proxy.taste.fields import MAX_RULES, explain

MAX_BYTES = 8 * 2**20
log = structlog.get_logger()


class Registered(Wording):
    ratified: bool = True  # false lets consensus replace it


Registrations = Mapping[str, Mapping[str, Registered]]  # by domain and rule id
REGISTRATIONS: TypeAdapter[Registrations] = TypeAdapter(Registrations, config=ConfigDict(defer_build=True))


class Registry:
    def __init__(self, path: Callable[[], Path | None]) -> None:
        self._path = path
        self._seen = _signature(path())
        self._rules = read_rules(path())
        self.fault: str | None = None

    def borrow(self, rules: Registrations) -> None:
        """For a process that has no file of its own."""
        self._rules = rules

    def current(self) -> Registrations:
        path = self._path()
        if (signature := _signature(path)) != self._seen:
            self._seen = signature
            try:
                self._rules, self.fault = read_rules(path), None
            except SettingsError as error:
                self.fault = f"{error.message} The file's earlier rules still apply."
                log.warning("rules file not reloaded", cause=error.message)
        return self._rules


def read_rules(path: Path | None) -> Registrations:
    domains: dict[str, dict[str, Registered]] = {}
    for place, entry in enumerate(_entries(path) if path else [], 1):
        try:
            rule = Registered.model_validate(entry)
        except ValidationError as error:
            raise SettingsError(f"{path}, rule {place}: {explain(error)}.") from None
        rules = domains.setdefault(rule.domain, {})
        if rules.setdefault(rule.rule_id, rule) is not rule:
            raise SettingsError(f"{path}, rule {place}: {rule.rule_id!r} is already a rule of {rule.domain!r}.")
        if len(rules) > MAX_RULES:
            raise SettingsError(f"{path}: the domain {rule.domain!r} has more than {MAX_RULES} rules.")
    return domains


def _entries(path: Path) -> list[object]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SettingsError(f"{path} is over {MAX_BYTES >> 20} MiB, the limit for a rules file.")
        tree = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"Cannot read taste.rules_file {path} as TOML: {error}.") from None
    entries = tree.pop("rules", [])
    if tree or not isinstance(entries, list):
        raise SettingsError(f"{path} must hold only [[rules]] tables, but has {next(iter(tree), '[rules]')!r}.")
    return entries


def _signature(path: Path | None) -> object:
    with suppress(OSError):
        if path:
            status = path.stat()
            return path, status.st_ino, status.st_mtime_ns, status.st_size
    return path
