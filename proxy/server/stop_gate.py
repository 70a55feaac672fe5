"""The gate at a stop event: which replies are judged, and what follows a rejection. The judging is the verifier's."""

import asyncio
from contextlib import suppress

from proxy.conversation import kept
from proxy.conversation.calls import is_finish
from proxy.conversation.task import work_in
from proxy.conversation.view import Call, Message, Work
from proxy.errors import Refusal, StoreUnavailable
from proxy.protocols.reply import Ending
from proxy.server import dispatch
from proxy.server.attempt import Attempt
from proxy.server.continuity import taste_domain
from proxy.server.exchange import Exchange, Plan, sized
from proxy.server.meter import LedgerUnwritable
from proxy.server.models import judge_model
from proxy.server.outlet import Outlet, is_whole
from proxy.server.planning import plan_next_round
from proxy.store.records import DAY
from proxy.verifier.gate import Stop, Verdict
from proxy.verifier.rivals import is_one_of

SMART_CALLS = 3
HOUR = 3600
TASK_SECONDS = 30 * DAY
SESSION_TOOL = "verifier_current_session"
NOT_JUDGED = Verdict(status="skipped", score=None, why="")


class StopGate:
    def __init__(self, exchange: Exchange) -> None:
        verifier = exchange.settings.verifier
        self.mode = (
            verifier.mode if verifier.mode == "strict" else exchange.chosen.get("x-effortgate-verify", verifier.mode)
        )
        self.verdict = NOT_JUDGED
        self._exchange = exchange
        self._round = 0
        self._work: Work | None = None
        self.may_run = self._may_run()

    def is_stop(self, attempt: Attempt) -> bool:
        """A finish beside ordinary calls is no stop."""
        finish_tools, reply = self._exchange.settings.verifier.finish_tools, attempt.reply
        return reply.ending is Ending.NORMAL and all(is_finish(call, finish_tools) for call in reply.calls)

    async def review(self, attempt: Attempt, outlet: Outlet) -> Attempt:
        """Sets the verdict. Returns the attempt that it is about, which is another only under best-of-N."""
        self.verdict = NOT_JUDGED
        await self._save_for_session_tool(attempt)
        if self.may_run and attempt.reply.ending is None:
            self.verdict = _unverified("the reply was unreadable")
        elif self.may_run and self.is_stop(attempt) and not attempt.released and await self._is_eligible():
            attempt = await self._judge(attempt, outlet)
        if self.verdict is not NOT_JUDGED:
            attempt.call.row.verdict, attempt.call.row.verdict_score = self.verdict.status, self.verdict.score
        return attempt

    async def steer(self, draft: Attempt) -> Attempt | None:
        """Asks again after a rejection. None: the draft is the last word."""
        exchange, feedback = self._exchange, self.verdict.feedback
        if not feedback:
            return None
        if obstacle := await self._take_round():
            self.verdict.why += f"; {obstacle}"
            return None
        plan = plan_next_round(exchange, draft, exchange.wire.feedback(draft.reply, feedback))
        self._round += 1
        if not (again := await self._ask_again(draft, plan)):
            self.verdict.why += "; the model could not be asked again"
            return None
        draft.call.row.kind = "draft"
        try:
            draft.call.record()
        except LedgerUnwritable:
            again.response.close()
            raise
        return again

    async def _ask_again(self, draft: Attempt, plan: Plan) -> Attempt | None:
        with suppress(Refusal):
            again = await dispatch.send(self._exchange, plan, [draft.upstream], self._round)
            if again.response.status < 300 and again.streamed == draft.streamed:
                return again
            again.response.close()
        return None

    def _may_run(self) -> bool:
        """Known before the reply, so that a request which no gate can apply to is never held."""
        exchange, task, traits = self._exchange, self._exchange.task, self._exchange.traits
        if self.mode == "manual" or not exchange.settings.verifier.enabled or exchange.side_call:
            return False
        if traits.several or traits.prefill:
            return False
        return (
            self._has_enough_calls() or (traits.tools and self._is_partial()) or (task.calls > 0 and self._has_rivals())
        )

    def _has_enough_calls(self) -> bool:
        task = self._exchange.task
        return task.consequential and task.calls >= (1 if self.mode == "strict" else SMART_CALLS)

    def _is_partial(self) -> bool:
        """Steps that we cannot see may have been consequential."""
        task = self._exchange.task
        return task.compacted or (bool(self._exchange.traits.continues) and task.number == 0)

    def _has_rivals(self) -> bool:
        verifier = self._exchange.settings.verifier
        return any(
            is_one_of(name, verifier.candidate_tools + verifier.plan_tools) for name in self._exchange.task.tools
        )

    async def _is_eligible(self) -> bool:
        if self._has_enough_calls() or self._is_partial():
            return True
        try:
            work = await self._gather_work()
        except StoreUnavailable:
            return True
        return await self._exchange.off_loop(lambda: self._exchange.services.verifier.must_check(work))

    async def _judge(self, attempt: Attempt, outlet: Outlet) -> Attempt:
        exchange, verifier = self._exchange, self._exchange.services.verifier
        try:
            work = await self._gather_work()
            judge = judge_model(exchange.meter, exchange.lender(attempt.upstream))
            stop = await self._stop(attempt, work)
        except Refusal as refusal:
            self.verdict = _unverified(
                "the database is unavailable" if refusal.status == 503 else "no judge is at hand"
            )
            return attempt
        if exchange.traits.continues and not work.task:
            self.verdict = _unverified("the task's start is only on the provider's server")
            return attempt
        if len(samples := await self._samples(attempt, outlet)) > 1:
            attempt = samples[await verifier.pick(stop, [sample.reply.message for sample in samples], judge)]
            stop.reply, attempt.stands_in = attempt.reply.message, attempt is not samples[0]
            for sample in samples:
                if sample is not attempt:
                    sample.call.row.kind = "candidate"
                    sample.call.record()
        self.verdict = await verifier.review(stop, judge)
        for rule_id, reason in self.verdict.violations:
            domain, session = taste_domain(exchange) or "", exchange.meter.session
            await exchange.services.taste.record_violation(
                exchange.caller, domain, rule_id, session, reason, judge.model
            )
        return attempt

    async def _stop(self, attempt: Attempt, work: Work) -> Stop:
        exchange, domain = self._exchange, taste_domain(self._exchange)
        rules = await exchange.services.taste.rules_in_force(domain) if domain else ()
        left = [await exchange.services.quotas.left(*quota) for quota in self._round_quotas()]
        return Stop(
            caller_id=exchange.caller.id,
            session=exchange.meter.session,
            task_id=exchange.task_id,
            request_id=exchange.meter.request_id,
            attempt=self._round,
            work=work,
            reply=attempt.reply.message,
            rules=[(rule.rule_id, rule.text) for rule in rules],
            compacted=exchange.task.compacted,
            can_steer=min(left) >= 1,
        )

    async def _samples(self, first: Attempt, outlet: Outlet) -> list[Attempt]:
        """The first reply, and those further samples that are stops too."""
        exchange = self._exchange
        more = exchange.settings.verifier.best_of - 1
        if not more or exchange.traits.shared_log or not await exchange.services.lines.can_store():
            return [first]

        async def sample() -> Attempt | None:
            with suppress(Refusal):
                other = await dispatch.send(exchange, first.plan, [first.upstream], self._round)
                if other.response.status < 300:
                    other.call.row.kind, other.call.at_risk = "candidate", 0
                    await outlet.relay(other, silently=True)
                    if self.is_stop(other):
                        other.call.row.kind = "answer"
                        return other
                    other.call.record()
            return None

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(sample()) for _ in range(more)]
        return [first, *filter(None, (task.result() for task in tasks))]

    async def _take_round(self) -> str:
        """What stands in the way of another round, if anything."""
        services, (per_task, per_session) = self._exchange.services, self._round_quotas()
        try:
            if not await services.lines.can_store():
                return "the database is unavailable"
            if await services.quotas.take(per_task[0], 1, *per_task[1:]):
                if await services.quotas.take(per_session[0], 1, *per_session[1:]):
                    return ""
                await services.quotas.give_back(per_task[0], 1)
        except StoreUnavailable:
            return "the database is unavailable"
        return "no rounds are left"

    def _round_quotas(self) -> list[tuple[str, float, float]]:
        exchange, verifier = self._exchange, self._exchange.settings.verifier
        scope = f"rounds:{exchange.caller.id}:{exchange.meter.session}"
        return [
            (f"{scope}:{exchange.task_id}", verifier.max_rounds, TASK_SECONDS),
            (scope, verifier.max_rounds_per_hour, HOUR),
        ]

    async def _gather_work(self) -> Work:
        if self._work is None:
            exchange, line = self._exchange, self._exchange.line
            earlier: list[Message] = []
            if line and exchange.traits.continues:
                earlier = await kept.kept_messages(exchange.services.records, line.evidence)
            self._work = await sized(len(exchange.request.body), lambda: work_in(earlier + exchange.history.messages()))
        return self._work

    async def _save_for_session_tool(self, attempt: Attempt) -> None:
        exchange, calls = self._exchange, attempt.reply.calls
        if calls and any(map(_asks_for_session, calls)) and is_whole(attempt) and exchange.settings.verifier.enabled:
            with suppress(StoreUnavailable):  # the tool then says that it has no evidence
                work = await self._gather_work()
                await exchange.services.verifier.save_evidence(
                    exchange.caller.id, exchange.meter.session, work, compacted=exchange.task.compacted
                )


def _asks_for_session(call: Call) -> bool:
    """MCP clients put a prefix before a tool's name, and Codex calls tools from inside a script."""
    return call.name.endswith(SESSION_TOOL) or (call.name == "exec" and SESSION_TOOL in call.arguments)


def _unverified(why: str) -> Verdict:
    return Verdict(status="unverified", score=None, why=why)
