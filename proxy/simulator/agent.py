"""The model's behaviour when nothing is scripted: it runs the commands that the user named, then answers."""

import re

from proxy.simulator.prompt import dumps
from proxy.simulator.script import Say, Seen, ToolCall

SHELL_TOOLS = ("bash", "Bash", "shell", "run_shell_command", "exec_command", "exec")
NAMED_COMMAND = re.compile(r"\b(?:run|runs|running|execute)\s+`([^`\n]+)`", re.IGNORECASE)


def default_agent(seen: Seen) -> Say:
    asked, ran = seen.texts("user")[-1:], seen.texts("call")
    if set(seen.tools) & set(SHELL_TOOLS):
        for command in NAMED_COMMAND.findall("".join(asked)):
            if not any(dumps(command)[1:-1] in arguments for arguments in ran):
                return Say(calls=[shell_call(seen, command)])
    return Say("The work is done." if ran else "This is a simulated answer.")


def shell_call(seen: Seen, command: str) -> ToolCall:
    """A call to whichever shell tool the request offers."""
    name = next((tool for tool in SHELL_TOOLS if tool in seen.tools), "bash")
    if name == "exec":
        return ToolCall(name, f"text(await tools.exec_command({{cmd: {dumps(command)}}}))", "functions")
    if name == "exec_command":
        return ToolCall(name, {"cmd": command})
    return ToolCall(name, {"command": command, "description": "Run a command"})
