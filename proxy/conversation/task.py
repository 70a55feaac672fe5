"""Where a conversation stands in its task: a fold over the outlines that it gains."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, structs

from proxy.conversation import marks
from proxy.conversation.outline import CallOutline, Outline, ResultOutline
from proxy.conversation.speech import Speech, listen
from proxy.conversation.view import Message, Work

NAMED_TOOLS = 32
WINDOW = 6
STALL_FAILURES = 3
EARLIER_REQUESTS = 10


class Task(Struct, omit_defaults=True, gc=False):
    number: int = 0  # 0 until a person's request has been seen
    turn: int = 0
    step: int = 0  # replies in this turn
    calls: int = 0
    tools: tuple[str, ...] = ()  # the first few that were called, in lower case
    consequential: bool = False
    longest_arguments: int = 0
    latest_arguments: int = 0  # the longest in its last reply
    compacted: bool = False  # some of its steps are gone from the history
    recent_calls: tuple[int, ...] = ()
    recent_results: tuple[int, ...] = ()
    recent_failures: tuple[bool, ...] = ()

    @property
    def stalled(self) -> bool:
        """A call repeated to no new result (or three times, whatever it gave), or failures piling up."""
        calls, results = self.recent_calls, self.recent_results
        twice = len(calls) >= 2 and calls[-1] == calls[-2]
        in_vain = len(results) >= 2 and results[-1] == results[-2]
        thrice = len(calls) >= 3 and calls[-1] == calls[-3]
        return (twice and (in_vain or thrice)) or sum(self.recent_failures) >= STALL_FAILURES

    def afresh(self) -> "Task":
        """After an escalation, so that one stall raises the tier once."""
        return structs.replace(self, recent_calls=(), recent_results=(), recent_failures=())

    def after(self, outlines: Iterable[Outline]) -> "Task":
        task, replying, silent, last_reply = structs.replace(self), False, Speech.NONE, 0
        calls: list[CallOutline] = []
        results: list[ResultOutline] = []
        for outline in outlines:
            was_replying, replying = replying, outline.role == "assistant"
            if replying:
                if not was_replying:
                    task.step, task.latest_arguments, last_reply = task.step + 1, 0, len(calls)
                calls += outline.calls
            else:
                results += outline.results
            if outline.speech is not silent:
                task = task._hear(outline.speech)
                if outline.speech is Speech.REQUEST:
                    calls, results = [], []
        if calls:
            task._add_calls(calls)
            task.latest_arguments = max([call.argument_chars for call in calls[last_reply:]], default=0)
        if results:
            task._add_results(results)
        return task

    def _hear(self, speech: Speech) -> "Task":
        turn = self.turn + (self.step > 0 or not self.turn)
        if speech is Speech.REQUEST:
            return Task(number=self.number + 1, turn=turn)
        if speech is Speech.APPROVAL:
            return structs.replace(self, turn=turn, step=0)
        return structs.replace(self, turn=self.turn or 1, compacted=True) if speech is Speech.SUMMARY else self

    def _add_calls(self, calls: list[CallOutline]) -> None:
        self.calls += len(calls)
        self.tools = tuple(dict.fromkeys([*self.tools, *[call.name for call in calls]]))[:NAMED_TOOLS]
        self.consequential = self.consequential or any(call.consequential for call in calls)
        self.longest_arguments = max(self.longest_arguments, *[call.argument_chars for call in calls])
        self.recent_calls = (*self.recent_calls, *[call.fingerprint for call in calls[-3:]])[-3:]

    def _add_results(self, results: list[ResultOutline]) -> None:
        self.recent_results = (*self.recent_results, *[result.fingerprint for result in results[-2:]])[-2:]
        self.recent_failures = (*self.recent_failures, *[result.failed for result in results[-WINDOW:]])[-WINDOW:]


def work_in(messages: Sequence[Message]) -> Work:
    """The latest task in a whole history, as a judge is shown it."""
    earlier: list[str] = []
    asked: list[str] = []
    images: list[str] = []
    steps: list[Message] = []
    for message in messages:
        speech, words = listen(message)
        if message.role == "assistant":
            steps.append(Message("assistant", [marks.unmarked(text) for text in message.texts], message.calls))
        elif message.results or (message.images and speech is not Speech.REQUEST):
            steps.append(Message("tool", results=message.results, images=message.images))
        if speech is Speech.REQUEST:
            if steps:
                earlier, asked, images, steps = [*earlier[-EARLIER_REQUESTS:], *asked], [], [], []
            images += () if message.results else message.images
        if speech is Speech.SUMMARY:
            earlier.append(message.text)
        if words:
            asked.append(words)
    return Work("\n\n".join(asked), earlier[-EARLIER_REQUESTS:], steps, images)
