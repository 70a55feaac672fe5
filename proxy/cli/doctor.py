"""`effortgate doctor`. It opens what `serve` would open, and reaches the upstreams as `serve` would."""

import asyncio
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter
from rich.console import Console
from rich.text import Text

from proxy.cli.doctor_finding import Finding
from proxy.cli.doctor_local import check_data_dir, check_database, check_what_is_stored
from proxy.cli.doctor_models import check_effort, check_judge, check_price, check_scorer
from proxy.cli.doctor_upstream import check_upstream
from proxy.conversation.caller import KEY_PREFIX, Caller
from proxy.effort.ladder import ladder_for
from proxy.errors import Refusal, SettingsError
from proxy.protocols import WIRES
from proxy.server.logs import configure_logs
from proxy.server.meter import Meter
from proxy.server.models import Lender
from proxy.server.services import Services
from proxy.server.upstreams import Upstream
from proxy.settings import Sources
from proxy.settings.section import ProtocolName

CALLER = Caller("doctor", "effortgate doctor")
STYLES = {"ok": "green", "skipped": "dim", "warning": "yellow", "failed": "bold red"}


def doctor(
    *,
    upstream: str | None = None,
    provider: str | None = None,
    config: Path | None = None,
    model: Annotated[list[str] | None, Parameter(negative=())] = None,
    protocol: ProtocolName | None = None,
    key_env: str | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Check the settings, database, upstreams and judge, and say how to fix what is wrong. Exits with 1 on a failure.

    Args:
        upstream: The provider's base URL or a preset, as for `serve`.
        provider: Whose rules and prices apply, as for `serve`.
        config: The settings file.
        model: A model to check, with about ten small, paid calls. Repeatable. By default, one for each upstream.
        protocol: The API to ask on. By default messages for Anthropic, else chat.
        key_env: The variable that holds a caller's provider key. It goes only to the first model's upstream.
        json: Print JSON.
    """
    configure_logs("error")
    flags = {"upstreams.default.url": upstream, "upstreams.default.provider": provider}
    visit = Visit(config, flags, model or (), protocol, key_env)

    async def run() -> list[Finding]:
        findings = []
        async for finding in visit.findings():
            findings.append(finding)
            if not json:
                _show(finding)
        return findings

    findings = asyncio.run(run())
    failures = sum(finding.status == "failed" for finding in findings)
    if json:
        report = {"ok": not failures, "findings": findings, "calls": visit.calls, "cost": visit.cost}
        print(msgspec.json.format(msgspec.json.encode(report)).decode())
    else:
        cost = f", for ${visit.cost:.4f}" if visit.cost else ""
        print(f"\n{failures or 'None'} of {len(findings)} checks failed. Model calls: {visit.calls}{cost}.")
    if failures:
        sys.exit(1)


@dataclass
class Visit:
    config: Path | None
    flags: Mapping[str, object]
    models: Sequence[str] = ()
    protocol: ProtocolName | None = None
    key_env: str | None = None
    calls: int = field(default=0, init=False)
    cost: float = field(default=0, init=False)

    async def findings(self) -> AsyncIterator[Finding]:
        try:
            async with AsyncExitStack() as stack:
                sources = Sources.read(self.config, self.flags)
                settings = sources.settings()
                yield (store := check_data_dir(settings))
                if store.status != "failed":
                    yield (store := check_database(settings))
                if store.status == "failed":  # the other checks can do with a scratch one
                    scratch = {"data_dir": stack.enter_context(tempfile.TemporaryDirectory()), "database_url": None}
                    sources = replace(sources, fixed=sources.fixed | scratch)
                services = await stack.enter_async_context(Services.open(sources))
                yield Finding("settings", "ok", "They are valid.")
                if store.status != "failed":
                    async for finding in check_what_is_stored(services):
                        yield finding
                meter = await stack.enter_async_context(Meter(services, CALLER))
                async for finding in self._upstreams(meter):
                    self.calls, self.cost = len(meter.calls), sum(call.row.cost or 0 for call in meter.calls)
                    yield finding
        except Refusal as refusal:
            yield Finding("settings", "failed", refusal.message)

    async def _upstreams(self, meter: Meter) -> AsyncIterator[Finding]:
        services, usable = meter.services, []
        if not services.upstreams.all:
            raise SettingsError("No upstream is set. Name one with --upstream, or in the file given to --config.")
        routes = {model: services.upstreams.route(model) for model in self.models}
        first, key = services.upstreams.route(next(iter(routes), None))[0], self._callers_key()
        for upstream in services.upstreams.all.values():
            keyed = replace(upstream, key=upstream.key or (key if upstream.same_origin(first) else None))
            finding, listed = await check_upstream(services.transport, keyed)
            yield finding
            if finding.status in ("failed", "skipped"):
                continue
            named = [model for model, route in routes.items() if upstream in route]
            models = named if routes else _sample(services, upstream, listed)
            if not routes and not models:
                yield Finding("effort", "skipped", f"{upstream.name} lists no model to check.", "Name one: --model.")
            for lender in (self._lender(model, upstream, keyed) for model in models):
                yield (finding := await check_effort(meter, lender))
                usable += [lender] if finding.status != "failed" else []
                async for finding in check_price(meter, lender):
                    yield finding
        async for finding in _check_helpers(meter, usable):
            yield finding

    def _lender(self, model: str, upstream: Upstream, keyed: Upstream) -> Lender:
        protocol = self.protocol or ("messages" if upstream.provider == "anthropic" else "chat")
        headers = {} if upstream.key else keyed.headers({}, WIRES[protocol].path)
        return Lender(model, protocol, upstream, upstream, headers)

    def _callers_key(self) -> str | None:
        if self.key_env is None:
            return None
        key = os.environ.get(self.key_env, "").strip()
        if not key or key.startswith(KEY_PREFIX):  # the name is not quoted, in case it is the key itself
            raise SettingsError("--key-env takes the name of a variable that holds a provider's key, without a $.")
        return key


async def _check_helpers(meter: Meter, lenders: Sequence[Lender]) -> AsyncIterator[Finding]:
    settings, first = meter.services.settings, next(iter(lenders), None)
    if not settings.verifier.enabled:
        yield Finding("judge", "skipped", "verifier.enabled is false.")
    elif settings.verifier.model:
        yield await check_judge(meter, first)
    elif not lenders:
        yield Finding("judge", "skipped", "Each request's own model judges it, and none passed its check.")
    else:
        for lender in lenders:
            yield await check_judge(meter, lender)
    if settings.effort.scorer in ("llm", "hybrid"):
        yield await check_scorer(meter, first)


def _sample(services: Services, upstream: Upstream, listed: Sequence[str]) -> list[str]:
    """One model that the upstream may be sent. One that thinks, if the table knows of any."""
    named = [name for name in services.settings.upstreams[upstream.name].models if not set(name) & set("*?[")]
    served = []
    for model in named or listed:
        with suppress(Refusal):
            served += [model] if upstream in services.upstreams.route(model) else []
    extra = services.settings.effort.models
    return sorted(served, key=lambda model: not ladder_for(model, "chat", upstream.provider, extra).thinking)[:1]


def _show(finding: Finding) -> None:
    """Lines are not wrapped, so that a fix can be pasted. An upstream's words cannot drive the terminal."""
    lines = [*finding.message.splitlines(), *finding.fix.splitlines()]
    text = f"\n{'':18}".join("".join(filter(str.isprintable, line)) for line in lines)
    status = (f"{finding.status:9}", STYLES[finding.status])
    Console(soft_wrap=True).print(Text.assemble(status, f"{finding.check:9}", text))
