"""The agent table, on what the agents' interactive modes and sub-agents were seen to send. Needs no agent."""

import pytest

from proxy.conversation.agents import recognise
from proxy.conversation.speech import Speech, listen
from proxy.conversation.view import Message


@pytest.mark.parametrize(
    ("texts", "speech"),
    [
        (["Message Type: FINAL_ANSWER\nTask name: /root\nSender: /root/look\nPayload:\nFound it."], Speech.NONE),
        (["<user_shell_command>\n<command>\nls\n</command>\n</user_shell_command>"], Speech.NONE),
        (["<ide_opened_file>a.py</ide_opened_file>", "yes"], Speech.APPROVAL),
        (["<system-reminder>This is a side question from the user.</system-reminder>", "Why?"], Speech.SIDE_CALL),
        (["We fixed a.py.\n\nResume the prior task using the summary above. Continue."], Speech.SUMMARY),
        (["The connection dropped mid-response. Resume."], Speech.NONE),
        (["Message Type: what does this header mean?"], Speech.REQUEST),
    ],
)
def test_an_agents_own_words_start_no_task(texts, speech):
    assert listen(Message("user", texts))[0] is speech


@pytest.mark.parametrize(("source", "is_title"), [("thread_title", True), ("user", False)])
def test_codex_asks_for_a_title_as_if_it_were_a_turn(source, is_title):
    metadata = f'{{"request_kind":"turn","thread_source":"{source}"}}'
    headers = {"user-agent": "codex-tui/0.177.4", "x-codex-turn-metadata": metadata}
    assert recognise(headers).marks_title(headers) == is_title
