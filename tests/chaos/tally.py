"""What happened, and the checks on it."""

import json
import re
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.chaos.provider import OWNER, answer_text

EXAMPLES = 5
# In the second half; the first still loads code and compiles statements that only a fault needs.
SLACK = {"allocations": 1.01, "memory_mb": 1.15}
OUR_MARKS = re.compile(r"(\n\n\[effortgate[^\]]*\])+\Z")
SECRETS = re.compile(rb"sk-chaos-|eg-[0-9a-f]{20}|owner-\d+-")


class Receipt(NamedTuple):
    caller: int
    calls: int  # upstream calls, as the reply states them


class Tally:
    def __init__(self):
        self.requests = Counter()
        self.outcomes = Counter()
        self.verdicts = Counter()
        self.upstream_faults = Counter()
        self.client_faults = Counter()
        self.outages = Counter()
        self.violations = Counter()
        self.examples = defaultdict(list)
        self.receipts = {}  # by request id, for each reply that was received in full
        self.ledger_rows = 0

    def violation(self, kind, example):
        self.violations[kind] += 1
        if len(self.examples[kind]) < EXAMPLES:
            self.examples[kind].append(example)

    def check_owner(self, step, body):
        if strangers := {int(found) for found in OWNER.findall(body)} - {step.caller}:
            self.violation("crossed callers", f"{step} got the text of {strangers}")

    def check_complete(self, step, heard, request_id):
        """For a reply that looks complete. True if it is."""
        expected = answer_text(step.caller, step.number, step.words)
        if step.wants_call:
            whole = heard.arguments.endswith("}") and json.loads(heard.arguments) == {"command": expected}
        else:
            whole = OUR_MARKS.sub("", heard.text) == expected
        if not whole or not heard.summary:
            self.violation("a wrong or truncated reply looks complete", f"{step}: {str(heard)[:400]}")
            return False
        if request_id in self.receipts:
            self.violation("two replies share an id", request_id)
        self.receipts[request_id] = Receipt(step.caller, heard.summary["total"]["calls"])
        self.verdicts[heard.summary["verdict"]] += 1
        return True

    def check_ledger(self, rows, rolled_up):
        """`rows` are (request id, caller, kind, outcome); `rolled_up` is the number of calls in the roll-ups."""
        self.ledger_rows = len(rows)
        calls, answers, names = Counter(), Counter(), set()
        for request_id, name, kind, outcome in rows:
            calls[request_id] += 1
            answers[request_id] += (kind, outcome) == ("answer", "ok")
            if request_id in self.receipts:
                names.add((self.receipts[request_id].caller, name))
        for request_id, receipt in self.receipts.items():
            if not answers[request_id]:
                self.violation("missing from the ledger", request_id)
            elif calls[request_id] != receipt.calls:
                self.violation("calls miscounted", f"{request_id}: {calls[request_id]} rows for {receipt.calls} calls")
        for request_id in (each for each, count in answers.items() if count > 1):
            self.violation("in the ledger twice", request_id)
        if not len(names) == len(dict(names)) == len({name for _, name in names}):
            self.violation("crossed callers", f"the ledger's callers are {sorted(names)}")
        if rolled_up != len(rows):
            self.violation("calls miscounted", f"the roll-ups hold {rolled_up} calls and the ledger {len(rows)}")

    def check_log(self, log):
        for line in log.splitlines():
            if b"Traceback" in line:
                self.violation("traceback", line.decode()[-900:])
            if SECRETS.search(line):
                self.violation("a key or text in the log", line.decode()[:400])

    def check_rest(self, first, middle, last):
        """What a server held when idle: before any fault, half-way, and at the end."""
        for name in ("tasks", "request_objects", "descriptors"):
            if last[name] > first[name]:
                self.violation("not back to baseline", f"{name}: {first[name]} at first, {last[name]} at the end")
        for name, slack in SLACK.items():
            if last[name] > middle[name] * slack:
                self.violation("not back to baseline", f"{name}: {middle[name]} half-way, {last[name]} at the end")
