"""The real command, and the things around it in a company's network. All on loopback."""

import asyncio
import json
import os
import signal
import ssl
import subprocess
import sys
from contextlib import AsyncExitStack, suppress

import aiohttp
import psutil

from tests.chaos.machines import free_port
from tests.support.talk import request_body

# A loopback address that effortgate does not exempt from proxies.
ELSEWHERE = "127.0.0.2"


async def eventually(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not await condition():
            await asyncio.sleep(0.1)


class Site:
    """Everything that it starts ends with it."""

    def __init__(self, folder, upstream):
        self.folder, self.stack = folder, AsyncExitStack()
        self.environment = {"EFFORTGATE_DATA_DIR": str(folder / "data"), "EFFORTGATE_UPSTREAMS__A__URL": upstream}

    async def command(self, *arguments, **variables):
        """The exit status, and all that was printed."""
        process = await self._spawn(arguments, variables, subprocess.PIPE)
        output, _ = await process.communicate()
        return process.returncode, output.decode()

    async def calls(self):
        return json.loads((await self.command("report", "--all", "--json"))[1])["totals"]["calls"]

    async def serve(self, *arguments, **variables):
        port = free_port()
        log = self.folder / f"{port}.log"
        with log.open("wb") as file:
            process = await self._spawn(("serve", "--port", str(port), *arguments), variables, file)
        http = aiohttp.ClientSession(f"http://127.0.0.1:{port}", connector=aiohttp.TCPConnector(force_close=True))
        server = Server(process, await self.stack.enter_async_context(http), log)

        async def is_up():
            assert process.returncode is None, log.read_text()
            return await server.readiness()

        await eventually(is_up, 60)
        return server

    async def listen(self, handle, host="127.0.0.1", **options):
        server = await asyncio.start_server(handle, host, 0, **options)
        self.stack.callback(server.close)
        return server.sockets[0].getsockname()[1]

    async def behind_tls(self, port):
        """The base URL of that port behind a self-signed certificate, and the certificate's file."""
        key, certificate = self.folder / "tls.key", self.folder / "tls.pem"
        names = ("-subj", "/CN=company", "-addext", f"subjectAltName=IP:{ELSEWHERE}")
        command = ("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate)
        subprocess.run((*command, *names), check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        outer = await self.listen(lambda *near: pipe(*near, "127.0.0.1", port), ELSEWHERE, ssl=context)
        return f"https://{ELSEWHERE}:{outer}/v1", str(certificate)

    async def _spawn(self, arguments, variables, output):
        command, environment = (sys.executable, "-m", "proxy", *arguments), self.environment | variables
        process = await asyncio.create_subprocess_exec(
            *command, env=environment, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
        )
        self.stack.push_async_callback(_end, process)
        return process


class Server:
    def __init__(self, process, http, log):
        self.process, self.http, self.log = process, http, log

    async def readiness(self):
        with suppress(aiohttp.ClientError):
            async with self.http.get("/readyz") as response:
                return await response.json()

    async def open(self, key="sk-1", headers=None):
        body, headers = request_body("chat", stream=True), {"authorization": f"Bearer {key}"} | (headers or {})
        return await self.http.post("/v1/chat/completions", json=body, headers=headers)

    async def ask(self, *arguments, **options):
        response = await self.open(*arguments, **options)
        await response.read()
        return response.status

    def workers(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if "spawn_main" in str(child.as_dict(["cmdline"]))]


async def pipe(reader, writer, host, port):
    async def copy(source, sink):
        with suppress(OSError):
            while data := await source.read(2**16):
                sink.write(data)
        sink.close()

    far_reader, far_writer = await asyncio.open_connection(host, port)
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def _end(process):
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
    await process.wait()
