"""The one object that the server, the tools and the console ask about taste."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import structlog
from msgspec import Struct

from proxy.conversation.caller import Caller
from proxy.errors import Refusal, StoreUnavailable
from proxy.settings import Settings
from proxy.settings.taste import domain_name
from proxy.store.database import Database
from proxy.store.records import DAY, Records
from proxy.taste import actions, checks, views
from proxy.taste.book import Book, Status
from proxy.taste.events import Judgment, Proposal, Ruling, Violated, Vote, event_id, stamp
from proxy.taste.fields import as_line, fingerprint
from proxy.taste.history import History, State
from proxy.taste.inbox import Entry, Inbox
from proxy.taste.registry import REGISTRATIONS, Registrations, Registry
from proxy.taste.rules import Rule
from proxy.taste.standing import Standing, standings

FRESH_SECONDS = 0.5  # how long another process's change takes to reach traffic here
PATIENCE_SECONDS = 0.1  # after which a request goes on with the rules that it has
SHARED_FILE = "taste:file"
SHARED_SECONDS = 60  # how long a stopped server's file is still seen
log = structlog.get_logger()


class Outcome(Struct, omit_defaults=True):
    proposal_id: str
    revision: int
    status: Status
    counted: bool | None = None  # this and the next are for votes
    blind: bool | None = None


class Taste:
    def __init__(self, database: Database, settings: Callable[[], Settings]) -> None:
        """Raises SettingsError if the rules file is broken."""
        self._settings = settings
        self._registry = Registry(lambda: settings().taste.rules_file)
        self._history = History(database, self._registry)
        self._records = Records(database)
        self._inbox = Inbox(database, self._records)
        self._shared: tuple[Registrations | None, float] = (None, 0)
        self._in_force = _in_force(Book(), self._registry.current())
        self._checked_at = -math.inf
        self._made_from: object = None
        self._refresh: asyncio.Task[None] | None = None

    async def rules_in_force(self, domain: str) -> Sequence[Rule]:
        """Never fails: while the database is down, the rules last seen stay in force."""
        if time.monotonic() - self._checked_at > FRESH_SECONDS:
            if self._refresh is None or self._refresh.done():
                self._refresh = asyncio.create_task(self._refresh_in_force())
            # A conversation keeps the rules that it starts with, so the first load is worth a longer wait.
            await asyncio.wait([self._refresh], timeout=PATIENCE_SECONDS if self._made_from else 50 * PATIENCE_SECONDS)
        return self._in_force.get(domain_name(domain), ())

    async def share_file(self) -> None:
        """Upkeep: puts the rules file where a command that was given no settings finds it."""
        if self._settings().taste.rules_file:
            file, (shared, at) = await self._history.read(lambda state: state.file), self._shared
            if file is not shared or time.monotonic() - at > SHARED_SECONDS / 2:
                self._records.put(SHARED_FILE, await asyncio.to_thread(REGISTRATIONS.dump_json, file), SHARED_SECONDS)
                await self._records.flush()
                self._shared = file, time.monotonic()

    async def borrow_file(self) -> None:
        """Without the server's file, a command would hide its rules, and a ruling would fail to replace one."""
        if not self._settings().taste.rules_file:
            self._registry.borrow(REGISTRATIONS.validate_json(await self._records.get(SHARED_FILE) or b"{}"))

    async def record_violation(
        self, caller: Caller, domain: str, rule_id: str, session: str, reason: str, model: str
    ) -> None:
        """Never fails, since a reply is waiting."""
        rule = next((rule for rule in await self.rules_in_force(domain) if rule.rule_id == rule_id), None)
        if rule is None:
            return
        detail = fingerprint(caller.id, rule.domain, rule_id, session, reason)[:32]
        event = Violated(**stamp(caller, rule.domain), rule=rule_id, model=as_line(model), detail=detail)
        try:
            await self._inbox.keep_detail(detail, session, reason, self._settings().retention.text_days * DAY)
            await self._history.write(lambda state: ([] if state.has(event) else [event], None))
        except StoreUnavailable:
            log.warning("violation not recorded", domain=rule.domain, rule=rule_id)

    async def rules(self, caller: Caller, domain: str | None = None) -> views.Rules:
        scope = _scope(caller, domain)
        found = await self._history.read(lambda state: views.rules(state, scope))
        found.warning = self._registry.fault
        return found

    async def proposals(self, caller: Caller, domain: str | None = None) -> list[views.RevisionView]:
        """The latest revision of each rule."""
        scope = _scope(caller, domain)

        def look(state: State) -> list[views.RevisionView]:
            found = standings(state.book, state.file, scope)
            return [views.revision(caller, each, each.thread.latest) for each in found if each.thread]

        return await self._history.read(look)

    async def revisions(self, caller: Caller, proposal_id: str, limit: int = 20) -> list[views.RevisionView]:
        """One rule's revisions with their votes, newest first."""

        def look(state: State) -> list[views.RevisionView]:
            thread = checks.find_thread(state.book, proposal_id, caller.domain)
            standing = Standing.of(
                state.book, state.file, thread.latest.proposed.domain, thread.latest.proposed.rule_id
            )
            return views.with_votes(state, caller, [(standing, each) for each in reversed(thread.revisions[-limit:])])

        return await self._history.read(look)

    async def blind(self, caller: Caller, proposal_id: str) -> views.BlindView:
        return await self._history.read(
            lambda state: views.blind(checks.find_thread(state.book, proposal_id, caller.domain).latest)
        )

    async def queue(self, caller: Caller, domain: str | None = None) -> views.Queue:
        scope = _scope(caller, domain)
        return await self._history.read(lambda state: views.queue(state, caller, scope))

    async def queue_size(self) -> int:
        return await self._history.read(views.queue_size)

    async def inbox(
        self, caller: Caller, domain: str | None = None, limit: int = 50, before: int | None = None
    ) -> list[Entry]:
        """Newest first. Arbiters and admins see every entry, others their own."""
        return await self._inbox.page(caller, _scope(caller, domain), limit, before)

    async def record(self, caller: Caller, judgment: Judgment) -> tuple[str, bool]:
        """Returns the judgment's id, and whether it is new."""
        _scope(caller, judgment.domain)
        event, is_new = await self._history.write(lambda state: actions.record(state, caller, judgment))
        return event_id(event), is_new

    async def propose(self, caller: Caller, proposal: Proposal) -> Outcome:
        checks.check_key(caller.role)
        _scope(caller, proposal.domain)
        return await self._outcome(*await self._history.write(lambda state: actions.propose(state, caller, proposal)))

    async def endorse(self, caller: Caller, vote: Vote) -> Outcome:
        checks.check_key(caller.role)
        counted, blind = await self._history.write(lambda state: actions.endorse(state, caller, vote))
        outcome = await self._outcome(vote.proposal_id, vote.revision)
        outcome.counted, outcome.blind = counted, blind
        return outcome

    async def resolve(self, caller: Caller, ruling: Ruling) -> Outcome:
        checks.check_arbiter(caller.role)
        await self._history.write(lambda state: actions.resolve(state, caller, ruling))
        return await self._outcome(ruling.proposal_id, ruling.revision)

    async def _outcome(self, proposal_id: str, number: int) -> Outcome:
        def look(state: State) -> Outcome:
            self._update_in_force(state)  # so that traffic here has the change before its maker hears of it
            revision = state.book.threads[proposal_id].revisions[number - 1]
            standing = Standing.of(state.book, state.file, revision.proposed.domain, revision.proposed.rule_id)
            return Outcome(proposal_id, number, standing.status(revision))

        return await self._history.read(look)

    async def _refresh_in_force(self) -> None:
        with suppress(StoreUnavailable):
            await self._history.read(self._update_in_force)
        self._checked_at = time.monotonic()

    def _update_in_force(self, state: State) -> None:
        if (made_from := (state.book, state.book.length, state.file)) != self._made_from:
            self._in_force, self._made_from = _in_force(state.book, state.file), made_from


def _in_force(book: Book, file: Registrations) -> Mapping[str, Sequence[Rule]]:
    domains = defaultdict(list)
    for standing in standings(book, file, None):
        if (rule := standing.rule()) and rule.effective:
            domains[rule.domain].append(rule)
    return {domain: tuple(rules) for domain, rules in domains.items()}


def _scope(caller: Caller, domain: str | None) -> str | None:
    domain = domain_name(domain) if domain else None
    if caller.domain and domain and domain != caller.domain:
        raise Refusal(403, "wrong_domain", f"This key is limited to the domain {caller.domain!r}.")
    return caller.domain or domain
