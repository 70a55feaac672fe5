"""What a tool call is for: changing something, or handing in the work."""

import re
from collections.abc import Collection
from functools import lru_cache

from proxy.conversation.view import Call

SUBMIT_COMMAND = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_SHELL_WORDS = frozenset(("bash", "sh", "shell", "exec", "execute", "run", "command", "cmd", "terminal", "powershell"))
_CHANGING_WORDS = _SHELL_WORDS.union(
    ("python", "repl", "edit", "editor", "write", "patch", "replace", "apply", "move", "rename", "computer"),
    ("create", "update", "insert", "delete", "remove", "commit", "push", "merge", "deploy", "install", "send"),
)
_BOOKKEEPING_WORDS = frozenset(("todo", "todos", "plan", "task", "memory"))
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_COMMAND = re.compile(r'"(?:command|cmd|keystrokes|commands)"\s*:\s*\[?\s*"(?:\s|\\n)*')
_COMMAND_STARTS_WITHIN = 2000
_LONGEST_NAME = 128


def is_consequential(name: str) -> bool:
    words = _words(name)
    return not words.isdisjoint(_CHANGING_WORDS) and words.isdisjoint(_BOOKKEEPING_WORDS)


def is_finish(call: Call, finish_tools: Collection[str]) -> bool:
    return call.name in finish_tools or (_command(call) or "").startswith(SUBMIT_COMMAND)


def may_become_finish(call: Call, finish_tools: Collection[str]) -> bool:
    """For a call whose name and arguments are still arriving."""
    if call.name in finish_tools or not call.arguments:
        return True
    command = _command(call)
    if command is None:
        return _is_shell(call.name) and len(call.arguments) < _COMMAND_STARTS_WITHIN
    return SUBMIT_COMMAND.startswith(command.removesuffix("\\"))


def _command(call: Call) -> str | None:
    """The start of a shell call's command."""
    found = _COMMAND.search(call.arguments, 0, _COMMAND_STARTS_WITHIN) if _is_shell(call.name) else None
    return call.arguments[found.end() : found.end() + len(SUBMIT_COMMAND)] if found else None


def _is_shell(name: str) -> bool:
    return not _words(name).isdisjoint(_SHELL_WORDS)


def _words(name: str) -> frozenset[str]:
    return _words_in(name[-_LONGEST_NAME:])


@lru_cache(1024)
def _words_in(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _WORD.findall(name))
