"""A model request's way."""

from proxy.errors import Refusal
from proxy.protocols.wire import Wire
from proxy.server import dispatch
from proxy.server.client import Client
from proxy.server.continuity import restore_history
from proxy.server.delivery import deliver, is_badged
from proxy.server.exchange import Exchange
from proxy.server.meter import Meter
from proxy.server.outlet import Outlet, StreamOutlet, WholeOutlet, own_headers
from proxy.server.planning import choose_effort
from proxy.server.relay import relay_exchange
from proxy.server.stop_gate import StopGate
from proxy.server.transport import relayed_headers


async def serve(client: Client, meter: Meter, wire: Wire, path: str, body: bytes, always_automatic: bool) -> None:
    exchange = await Exchange.read(client, meter, wire, path, body)
    await restore_history(exchange)
    plan = await choose_effort(exchange, always_automatic)
    if exchange.relayed_unread:
        return await relay_exchange(exchange, plan)
    attempt = await dispatch.send(exchange, plan, exchange.route)
    if attempt.response.status >= 300:
        headers = relayed_headers(attempt.response) + own_headers(exchange, attempt)
        return await client.respond(attempt.response.status, headers, attempt.body)
    gate = StopGate(exchange)
    outlet = _outlet(exchange, gate, attempt.streamed)
    try:
        while True:
            await outlet.relay(attempt)
            attempt = await gate.review(attempt, outlet)
            if not (again := await gate.steer(attempt)):
                return await deliver(exchange, attempt, gate, outlet)
            attempt = again
    except Refusal as refusal:
        meter.failed = True
        return await outlet.fail(refusal)
    finally:
        outlet.close()


def _outlet(exchange: Exchange, gate: StopGate, streamed: bool) -> Outlet:
    if not streamed:
        return WholeOutlet(exchange)
    finish_tools = exchange.settings.verifier.finish_tools if gate.may_run else None
    return StreamOutlet(exchange, finish_tools, is_badged(exchange))
