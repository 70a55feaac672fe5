import pytest

from proxy.conversation.agents import failed
from proxy.conversation.calls import is_consequential
from proxy.conversation.speech import Speech, listen
from proxy.conversation.view import Message, Result


@pytest.mark.parametrize(
    ("texts", "speech", "words"),
    [
        (["<system-reminder>\nnotes\n</system-reminder>\n", "Fix it"], Speech.REQUEST, "Fix it"),
        (["# AGENTS.md instructions for /p", "<environment_context>x</environment_context>"], Speech.NONE, ""),
        (["Current runtime context. cwd=/p"], Speech.NONE, ""),
        (['"Fix it"'], Speech.REQUEST, "Fix it"),
        (["What is a <system-reminder> tag?"], Speech.REQUEST, "What is a <system-reminder> tag?"),
        (["好的，继续吧"], Speech.APPROVAL, "好的，继续吧"),
        (["yes, and delete the cache"], Speech.REQUEST, "yes, and delete the cache"),
        (["golang"], Speech.REQUEST, "golang"),
        (["Continue if you have next steps"], Speech.SUMMARY, ""),
        (["You are performing a CONTEXT CHECKPOINT COMPACTION."], Speech.SIDE_CALL, ""),
        (["[Automated check by effortgate] Try again."], Speech.NONE, ""),
    ],
)
def test_a_persons_words_are_told_from_the_agents(texts, speech, words):
    assert listen(Message("user", texts)) == (speech, words)


@pytest.mark.parametrize(
    "template",
    [
        "Exit code {}\nout",
        "Wall time: 1 s\nProcess exited with code {}\nOutput:",
        'Script completed\n{{"chunk_id":"4","exit_code":{},"output":""}}',
        "Output: x\nError: (none)\nExit Code: {}\nSignal: (none)",
        "out\n\nCommand exited with code {}",
        "[stderr]\nout\n[exit code: {}]",
        '{{\n  "returncode": {},\n  "output": ""}}',
    ],
)
def test_each_agents_exit_code_is_read(template):
    assert [failed(Result("1", template.format(code))) for code in (0, 2)] == [False, True]


def test_which_tools_are_consequential():
    assert all(map(is_consequential, ["Bash", "exec", "run_shell_command", "apply_patch", "MultiEdit", "write_file"]))
    assert not any(map(is_consequential, ["Read", "grep", "TodoWrite", "update_plan", "web_search", "credit_score"]))
