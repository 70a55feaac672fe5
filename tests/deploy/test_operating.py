"""What docs/deploy.md promises an operator, on real processes. Needs PostgreSQL's server programs and openssl."""

import asyncio
import base64
import json
import tempfile
from contextlib import suppress
from pathlib import Path

import aiohttp
import psycopg
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.requests import Request
from starlette.responses import Response
from yarl import URL

from proxy.server.embedded import serving
from proxy.simulator import Fault, Say, Simulator
from tests.chaos.machines import Postgres
from tests.deploy.servers import ELSEWHERE, Site, eventually, pipe

pytestmark = [pytest.mark.external, pytest.mark.timeout(300)]
TRACE = "0af7651916cd43dd8448eb211c80319c"


@pytest.fixture
async def site(tmp_path):
    sim = Simulator()
    async with sim.serve() as upstream:
        site = Site(tmp_path, upstream)
        site.sim, site.upstream_port = sim, URL(upstream).port
        async with site.stack:
            yield site


@pytest.fixture
async def postgres(site):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o711)
        database = Postgres(Path(folder, "postgres"))
        await database.create()
        site.environment["EFFORTGATE_DATABASE_URL"] = database.url
        yield database
        await database.stop("immediate")


def sql(postgres, statement):
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


async def new_key(site, name, *limits):
    return json.loads((await site.command("keys", "create", name, *limits, "--json"))[1])["key"]


async def test_replicas_start_together_share_limits_and_outlast_their_database(site, postgres):
    replicas = await asyncio.gather(*(site.serve(EFFORTGATE_DATA_DIR=str(site.folder / name)) for name in "ab"))
    limited, paying = await new_key(site, "limited", "--rate", "3"), await new_key(site, "paying", "--budget", "9")
    assert [await replica.ask(limited) for replica in replicas * 2] == [200, 200, 200, 429]
    await site.command("keys", "revoke", "limited")
    await asyncio.sleep(2)
    assert [await replica.ask(limited) for replica in replicas] == [401, 401]

    await postgres.stop("immediate")
    assert [await replica.ask(key) for replica in replicas for key in ("sk-1", paying)] == [200, 503] * 2
    assert [await replica.readiness() for replica in replicas] == [{"status": "ok", "database": "down"}] * 2
    await postgres.start()

    async def caught_up():
        return sql(postgres, "SELECT count(*) FROM ledger") == site.sim.bill.calls

    await eventually(caught_up)
    assert [await replica.ask(paying) for replica in replicas] == [200, 200]


async def test_a_server_sweeps_out_what_is_past_its_retention(site, postgres):
    server = await site.serve(EFFORTGATE_RETENTION__LEDGER_DAYS="2")
    for session in ("old", "new", "forgotten"):
        await server.ask(f"sk-{session}", {"x-effortgate-session": session})
    assert await site.calls() == 3
    assert (await site.command("report", "--forget", "forgotten"))[0] == 0
    sql(postgres, "UPDATE ledger SET at = at - 4 * 86400 WHERE session = 'old'")
    assert sql(postgres, "UPDATE records SET expires_at = 1 WHERE session = 'old' RETURNING key")
    sessions = "SELECT session FROM ledger UNION SELECT session FROM records"
    left = f"SELECT array_agg(session) FROM ({sessions}) s WHERE session IN ('old', 'new', 'forgotten')"

    async def swept():
        return sql(postgres, left) == ["new"]

    await eventually(swept, 90)


@pytest.mark.parametrize("command", ["serve", "doctor"])
async def test_a_database_user_who_may_not_create_tables_gets_a_clear_message(site, postgres, command):
    sql(postgres, "CREATE ROLE guest LOGIN")
    status, output = await site.command(command, EFFORTGATE_DATABASE_URL=postgres.url.replace("postgres@", "guest@"))
    assert (status, "permission denied" in output, "Traceback" in output) == (1, True, False)


async def test_workers_are_replaced_when_killed_and_drain_on_sigterm(site):
    server = await site.serve("--workers", "2")
    await asyncio.sleep(5)  # uvicorn takes a minute to miss a worker that dies while it starts
    (killed := server.workers()[0]).kill()

    async def replaced():
        return len(set(server.workers()) - {killed}) == 2

    await eventually(replaced, 90)
    site.sim.script(*[Fault(say=Say("All of it."), stall=8, stall_after=2)] * 8)
    streams = await asyncio.gather(*(server.open() for _ in range(8)))
    server.process.terminate()
    await asyncio.sleep(3)
    assert await asyncio.wait_for(server.readiness(), 2) is None  # refused, so that a load balancer moves on
    assert {(await stream.read())[-8:] for stream in streams} == {b"[DONE]\n\n"}
    assert (await server.process.wait(), await site.calls()) == (0, 8)
    assert "Traceback" not in server.log.read_text()


async def test_a_stream_that_outlasts_the_drain_is_metered_and_does_not_look_complete(site):
    server = await site.serve(EFFORTGATE_LIMITS__DRAIN_SECONDS="1")
    site.sim.script(Fault(say=Say("Never."), stall=60, stall_after=2))
    stream = await server.open()
    server.process.terminate()
    with suppress(aiohttp.ClientPayloadError):
        assert b'"error"' in await stream.read()
    assert (await server.process.wait(), await site.calls()) == (0, 1)
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
async def test_a_companys_ca_is_trusted_once_it_is_named(site, variable):
    site.environment["EFFORTGATE_UPSTREAMS__A__URL"], certificate = await site.behind_tls(site.upstream_port)
    status, output = await site.command("doctor")
    assert (status, "SSL_CERT_FILE" in output, site.sim.requests) == (1, True, [])
    assert await (await site.serve(**{variable: certificate})).ask() == 200


async def test_a_ca_file_that_is_missing_is_named(site):
    status, output = await site.command("doctor", REQUESTS_CA_BUNDLE=str(site.folder / "missing.pem"))
    assert (status, "missing.pem" in output, "Traceback" in output) == (1, True, False)


async def test_a_companys_proxy_tunnels_with_its_password_unless_the_host_is_exempt(site):
    url, certificate = await site.behind_tls(site.upstream_port)
    tunnels = []

    async def tunnel(reader, writer):
        tunnels.append(head := await reader.readuntil(b"\r\n\r\n"))
        if base64.b64encode(b"me:p@ss") not in head:
            writer.write(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n")
            return writer.close()
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return await pipe(reader, writer, ELSEWHERE, URL(url).port)

    proxy = f"http://me:p%40ss@127.0.0.1:{await site.listen(tunnel)}"
    site.environment |= {"EFFORTGATE_UPSTREAMS__A__URL": url, "SSL_CERT_FILE": certificate, "HTTPS_PROXY": proxy}
    assert (await (await site.serve(NO_PROXY=f"example.com,{ELSEWHERE}")).ask(), tunnels) == (200, [])
    assert await (await site.serve()).ask() == 200
    assert (len(tunnels), "proxy-authorization" in site.sim.requests[-1].headers) == (1, False)
    status, output = await site.command("doctor", HTTPS_PROXY=proxy.replace("p%40ss", "hunter2"))
    assert (status, "NO_PROXY" in output, "hunter2" in output) == (1, True, False)


async def test_spans_reach_a_collector_before_the_server_exits(site):
    spans = []

    async def collector(scope, receive, send):
        export = ExportTraceServiceRequest.FromString(await Request(scope, receive).body())
        spans.extend(span for each in export.resource_spans for group in each.scope_spans for span in group.spans)
        await Response()(scope, receive, send)

    async with serving(collector) as url:
        server = await site.serve(EFFORTGATE_TRACING="true", OTEL_EXPORTER_OTLP_ENDPOINT=url)
        await server.ask(headers={"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"})
        server.process.terminate()
        await server.process.wait()
    assert [(span.name, span.trace_id.hex()) for span in spans] == [("chat deepseek-v4-pro", TRACE)]
    assert TRACE in site.sim.requests[0].headers["traceparent"]
