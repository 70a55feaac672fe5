"""Where settings come from. First to speak wins: flag, environment, console, file, default."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from proxy.errors import SettingsError
from proxy.settings.root import Settings

Tree = dict[str, Any]
PREFIX = "EFFORTGATE_"
# The commands' own variables, and those that Kubernetes makes for a Service named effortgate.
NOT_A_SETTING = re.compile(r"(CONFIG|KEY|URL|TEST_.*|(\w+_)?SERVICE_(HOST|PORT)\w*|(\w+_)?PORT_\d+_\w+)=|\w*PORT=tcp:")


@dataclass(frozen=True)
class Sources:
    fixed: Tree = field(default_factory=dict)  # flags over the environment: locked in the console
    file: Tree = field(default_factory=dict)

    @classmethod
    def read(cls, config: Path | None = None, flags: Mapping[str, Any] | None = None) -> "Sources":
        """`flags` has dotted names; a value of None is a flag that was not given."""
        given = {name: value for name, value in (flags or {}).items() if value is not None}
        if config is None and (named := os.environ.get(f"{PREFIX}CONFIG")):
            config = Path(named)
        return cls(merge(nest(dict(_environment())), nest(given)), _read_file(config) if config else {})

    def settings(self, stored: Mapping[str, Any] | None = None) -> Settings:
        """`stored` is what the console saved, by dotted name."""
        tree = merge(merge(self.file, nest(stored or {})), self.fixed)
        match tree.get("upstreams"):  # a shell may hold the key of an upstream that only `serve --upstream` names
            case {"default": {"api_key": _, **rest}, **others} if not rest:
                tree = tree | {"upstreams": others}
        try:
            return Settings.model_validate(tree)
        except ValidationError as error:
            raise SettingsError("\n".join(_explain(detail) for detail in error.errors())) from None

    def is_locked(self, name: str) -> bool:
        node: Any = self.fixed
        for part in name.split("."):
            if not isinstance(node, dict) or part not in node:
                return False
            node = node[part]
        return True


def nest(dotted: Mapping[str, Any]) -> Tree:
    tree: Tree = {}
    for name, value in dotted.items():
        for part in reversed(name.split(".")):
            value = {part: value}
        tree = merge(tree, value)
    return tree


def merge(under: Tree, over: Tree) -> Tree:
    both = {key for key, value in over.items() if isinstance(value, dict) and isinstance(under.get(key), dict)}
    return under | over | {key: merge(under[key], over[key]) for key in both}


def _environment() -> Iterator[tuple[str, Any]]:
    for variable, text in os.environ.items():
        name = variable.removeprefix(PREFIX)
        if name == variable or not text or NOT_A_SETTING.match(f"{name}={text}"):
            continue
        try:
            value = json.loads(text) if text.startswith(("[", "{")) else text
        except ValueError as error:
            raise SettingsError(f"{variable} starts like JSON but is not: {error}") from None
        yield name.lower().replace("__", "."), value


def _read_file(path: Path) -> Tree:
    try:
        tree = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"Cannot read {path}: {error}") from None
    # A path in the file means the same wherever the command is run from.
    for section, key in ((tree, "data_dir"), (tree.get("taste"), "rules_file")):
        if isinstance(section, dict) and isinstance(section.get(key), str):
            section[key] = str(path.absolute().parent / Path(section[key]).expanduser())
    return tree


def _explain(detail: ErrorDetails) -> str:
    """Never quotes the value, which may be a key."""
    name = ".".join(map(str, detail["loc"]))
    if detail["type"] != "extra_forbidden":
        return f"Setting {name or 'file'}: {detail['msg'].removeprefix('Value error, ')}"
    entry = str(detail["loc"][-2]) if len(detail["loc"]) > 2 else "NAME"
    known = list(_names(Settings, entry))
    misplaced = [other for other in known if other.endswith(f".{detail['loc'][-1]}")]
    nearest = get_close_matches(name.lower(), misplaced or known, n=1, cutoff=0)[0]
    return f"Unknown setting {name}. Did you mean {nearest}?"


def _names(model: type[BaseModel], entry: str) -> Iterator[str]:
    for name, info in model.model_fields.items():
        yield name
        for kind in (info.annotation, *get_args(info.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                prefix = name if kind is info.annotation else f"{name}.{entry}"
                yield from (f"{prefix}.{inner}" for inner in _names(kind, entry))
