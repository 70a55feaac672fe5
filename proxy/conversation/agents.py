"""What each agent does on the wire: how it names sessions, wraps the user's words and reports a failure.

Headers tell agents apart. Text is read by the rules of all of them at once, as they never conflict and a gateway in
front of us may have dropped the headers.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from proxy.conversation.view import Result


@dataclass(frozen=True)
class Agent:
    name: str = ""
    user_agent: tuple[str, ...] = ()  # how its User-Agent starts
    session_header: str = ""
    # Each sign is a header and a pattern that its value matches.
    subagent_signs: tuple[tuple[str, str], ...] = ()
    side_call_signs: tuple[tuple[str, str], ...] = ()
    title_signs: tuple[tuple[str, str], ...] = ()
    subagent_prompts: tuple[bytes, ...] = ()  # found in the system prompt
    side_call_prompts: tuple[bytes, ...] = ()  # found in the system prompt or the tools
    # The rest are patterns.
    wrapper_tags: tuple[str, ...] = ()
    wrapper_openings: tuple[str, ...] = ()  # text in a user message that no person wrote
    side_call_openings: tuple[str, ...] = ()
    summary_openings: tuple[str, ...] = ()  # stands for history that compaction removed
    exit_code: str = ""  # its one group is a command's exit code
    failure: str = ""  # a failure without one

    def is_subagent(self, headers: Mapping[str, str], instructions: Callable[[], bytes]) -> bool:
        return _shows(headers, self.subagent_signs) or any(sign in instructions() for sign in self.subagent_prompts)

    def marks_title(self, headers: Mapping[str, str]) -> bool:
        return _shows(headers, self.title_signs)

    def marks_side_call(self, headers: Mapping[str, str]) -> bool:
        return _shows(headers, self.side_call_signs)


AGENTS = (
    Agent(
        "codex",
        ("codex",),
        "session-id",
        side_call_signs=(
            ("x-codex-turn-metadata", r'"request_kind":\s*"(?:compaction|memory|prewarm)'),
            # A sub-agent's task is encrypted, so it can be neither scored nor judged.
            ("x-openai-subagent", "."),
            ("x-codex-parent-thread-id", "."),
        ),
        title_signs=(("x-codex-turn-metadata", r'"thread_source":\s*"thread_title"'),),
        wrapper_tags=(
            "environment_context",
            "recommended_plugins",
            "skill",
            "subagent_notification",
            "turn_aborted",
            "user_instructions",
            "user_shell_command",
        ),
        wrapper_openings=(
            "# AGENTS.md instructions",
            r"<(?:codex_internal_context|hook_prompt)\b",
            r"Message Type: [A-Z_]+\nTask name: ",
        ),
        side_call_openings=(r"[^\n]{0,80}CONTEXT CHECKPOINT COMPACTION",),
        summary_openings=("Another language model started to solve",),
        exit_code=r'(?:Process exited with code |"exit_code":\s?)(-?\d+)',
    ),
    Agent(
        "claude-code",
        ("claude-cli", "claude-code"),
        "x-claude-code-session-id",
        subagent_signs=(("x-claude-code-agent-id", "."),),
        wrapper_tags=(
            "bash-std(?:out|err)",
            "ide_(?:opened_file|selection)",
            "local-command-(?:caveat|stdout|stderr)",
            "system-reminder",
            "task-notification",
        ),
        wrapper_openings=(
            r"\[(?:Request interrupted by user|Your previous response|Image:? source: )",
            "Base directory for this skill",
            "Stop hook feedback",
            "Your response (?:above )?was cut off",
            "Output token limit hit",
        ),
        side_call_openings=(
            "CRITICAL: Respond with TEXT ONLY",
            r"\[SUGGESTION MODE",
            "The user stepped away and is coming back",
            r"(?:<system-reminder>\s*)?This is a side question from the user",
        ),
        summary_openings=("This session is being continued from a previous conversation",),
        exit_code=r"\AExit code (-?\d+)",
    ),
    Agent(
        "opencode",
        ("opencode",),
        "x-session-id",
        subagent_signs=(("x-parent-session-id", "."),),
        wrapper_openings=(
            "Attached media from tool result",
            "Called the Read tool with the following input",
            "Summarize the task tool output above",
            "The following tool was executed by the user",
        ),
        summary_openings=("Continue if you have next steps", r"What did we do so far\?"),
        # It passes on a failed command's stderr and nothing else.
        failure=r"(?m:^Traceback \(most recent call last\)|: (?:command not found|No such file or directory)$)",
    ),
    Agent(
        "qwen-code",
        ("qwencode",),
        subagent_prompts=(b"You operate in non-interactive mode: do not ask the user questions",),
        side_call_prompts=(b"managed memory extraction subagent", b'"respond_in_schema"'),
        wrapper_openings=("The connection dropped mid-response",),
        side_call_openings=(r"[^\n]{0,200}(?:generate|produce|output|write)[^\n]{0,40}<state_snapshot>",),
        summary_openings=("<state_snapshot>", r"(?s:.*)\n\nResume the prior task using the summary above\."),
        exit_code=r"\nExit Code: (-?\d+)",
    ),
    Agent(
        "pi",
        ("pi/", "pi "),
        "session-id",
        wrapper_openings=(r"Attached image\(s\) from tool result",),
        summary_openings=("The conversation history before this point was compacted",),
        exit_code=r"Command exited with code (-?\d+)\s*\Z",
    ),
    Agent(
        "dsh",
        ("deepseek-harness",),
        "x-deepseek-harness-session-id",
        subagent_signs=(("x-deepseek-harness-session-id", "^(?!session-)"),),
        side_call_signs=(("x-deepseek-harness-compact", "1"),),
        wrapper_openings=(r"Current runtime context\.",),
        summary_openings=("This is an automatically generated checkpoint", "<compacted-summary>"),
        exit_code=r"\[exit code: (-?\d+)\]\s*\Z",
    ),
    # Frameworks, whose replies a program may read.
    Agent(
        wrapper_tags=("environment_details",),
        wrapper_openings=("<returncode>",),
        exit_code=r'(?:"returncode":\s?|<returncode>)(-?\d+)',
        failure=r"\AAn error occurred while running the tool",
    ),
)
UNKNOWN = AGENTS[-1]
SESSION_HEADERS = tuple(dict.fromkeys(agent.session_header for agent in AGENTS if agent.session_header))

_EXIT_CODE = re.compile("|".join(agent.exit_code for agent in AGENTS if agent.exit_code))
_FAILURE = re.compile("|".join(agent.failure for agent in AGENTS if agent.failure))
_ENDS = 200  # agents report a status at the start or the end of the output; the middle is the program's own


def recognise(headers: Mapping[str, str]) -> Agent:
    user_agent = headers.get("user-agent", "").lower()
    for agent in AGENTS:
        if user_agent.startswith(agent.user_agent):
            return agent
    return UNKNOWN


def exit_code(result: Result) -> int | None:
    found = _EXIT_CODE.search(_ends(result.text))
    return int(found[found.lastindex or 0]) if found else None


def failed(result: Result) -> bool:
    if result.is_error:
        return True
    code = exit_code(result)
    return bool(_FAILURE.search(_ends(result.text))) if code is None else code != 0


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]}\n{text[-_ENDS:]}"


def _shows(headers: Mapping[str, str], signs: tuple[tuple[str, str], ...]) -> bool:
    return bool(signs) and any(name in headers and re.search(pattern, headers[name]) for name, pattern in signs)
