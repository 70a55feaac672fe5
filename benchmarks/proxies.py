"""What the benchmarks that check a running `effortgate serve` have in common."""

import asyncio
import json
import os
import socket
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp

EFFORTGATE = str(Path(sys.executable).with_name("effortgate"))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@asynccontextmanager
async def server_process(command: Sequence[str], ready_url: str, environment: Mapping[str, str]) -> AsyncIterator[None]:
    process = await asyncio.create_subprocess_exec(*command, env=environment, stdout=asyncio.subprocess.DEVNULL)
    try:
        async with asyncio.timeout(300), aiohttp.ClientSession() as http:
            while not await _is_ready(http, ready_url):
                if process.returncode is not None:
                    raise RuntimeError(f"{command[0]} exited with {process.returncode}")
                await asyncio.sleep(0.1)
        yield
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


@asynccontextmanager
async def proxy_process(upstream: str, data_dir: Path, settings: Mapping[str, str]) -> AsyncIterator[str]:
    """Yields the origin. `settings` are environment variables, without their prefix."""
    port = free_port()
    command = [EFFORTGATE, "serve", "--upstream", upstream, "--port", str(port)]
    async with server_process(command, f"http://127.0.0.1:{port}/readyz", _environment(data_dir, settings)):
        yield f"http://127.0.0.1:{port}"


async def ledger_totals(data_dir: Path, settings: Mapping[str, str]) -> dict[str, float]:
    command = (EFFORTGATE, "report", "--all", "--json")
    process = await asyncio.create_subprocess_exec(
        *command, env=_environment(data_dir, settings), stdout=asyncio.subprocess.PIPE
    )
    return json.loads((await process.communicate())[0])["totals"]


def _environment(data_dir: Path, settings: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("EFFORTGATE_")}
    own = {"DATA_DIR": str(data_dir), "LOG_LEVEL": "warning", **settings}
    return inherited | {f"EFFORTGATE_{name}": value for name, value in own.items()}


async def _is_ready(http: aiohttp.ClientSession, url: str) -> bool:
    try:
        async with http.get(url) as response:
            return response.status == 200
    except aiohttp.ClientConnectionError:
        return False


def conclude(checks: Mapping[str, bool]) -> None:
    print("", *(f"{'ok    ' if held else 'FAILED'} {name}" for name, held in checks.items()), sep="\n")
    sys.exit(not all(checks.values()))
