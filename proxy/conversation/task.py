"""Where a conversation stands in its task: a fold over the outlines that it gains."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, structs

from proxy.conversation import marks
from proxy.conversation.outline import Outline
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
        task, replying = structs.replace(self), False
        for outline in outlines:
            if outline.role == "assistant":
                task.step += not replying
                task._add_calls(outline)
            elif outline.results:
                task._add_results(outline)
            replying = outline.role == "assistant"
            if outline.speech is not Speech.NONE:
                task = task._hear(outline.speech)
        return task

    def _hear(self, speech: Speech) -> "Task":
        turn = self.turn + (self.step > 0 or not self.turn)
        if speech is Speech.REQUEST:
            return Task(number=self.number + 1, turn=turn)
        if speech is Speech.APPROVAL:
            return structs.replace(self, turn=turn, step=0)
        return structs.replace(self, compacted=self.compacted or speech is Speech.SUMMARY)

    def _add_calls(self, outline: Outline) -> None:
        for call in outline.calls:
            self.calls += 1
            if call.name not in self.tools and len(self.tools) < NAMED_TOOLS:
                self.tools += (call.name,)
            self.consequential |= call.consequential
            self.longest_arguments = max(self.longest_arguments, call.argument_chars)
            self.recent_calls = (*self.recent_calls[-2:], call.fingerprint)

    def _add_results(self, outline: Outline) -> None:
        for result in outline.results:
            self.recent_results = (*self.recent_results[-1:], result.fingerprint)
            self.recent_failures = (*self.recent_failures[1 - WINDOW :], result.failed)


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
