import asyncio
import os
import socket
import sys
from pathlib import Path

import psutil
import pytest

from proxy.metering import reports
from proxy.settings import Settings
from proxy.simulator import Simulator
from proxy.store.database import Database
from tests.support.real_agents import AGENTS, FILES

EFFORTGATE = Path(sys.executable).with_name("effortgate")
PROGRAM_FOLDERS = ("py/bin", "node/bin", "node_modules/.bin", "dsh/node_modules/.bin", "/usr/bin", "/bin")


class Desk:
    """One real agent with a fresh home, and the simulator behind the proxy."""

    def __init__(self, agent, home, sim, upstream):
        self.agent, self.home, self.sim, self.upstream = agent, home, sim, upstream
        installed = Path(os.environ["EFFORTGATE_TEST_AGENTS"])
        path = ":".join(str(installed / folder) for folder in PROGRAM_FOLDERS)
        own = {"PATH": path, "HOME": str(home), "EFFORTGATE_DATA_DIR": str(home / "data")}
        self.environment = own | agent.environment
        self._processes = []
        for name, text in (agent.files | {f"project/{name}": text for name, text in FILES.items()}).items():
            self.write(name, text)

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    async def turn(self, command, prompt, *options):
        """One `effortgate run`, so the proxy restarts between turns."""
        provider = ["--provider", self.agent.provider] if self.agent.provider else []
        run = (EFFORTGATE, "run", "--upstream", self.upstream, *provider, *options)
        return await self.shown_by(*run, "--", *command, prompt)

    async def serve(self):
        """On the default port, which is free in this network namespace."""
        proxy = await self._start(EFFORTGATE, "serve", "--upstream", self.upstream)
        await anext(line async for line in proxy.stdout if b"is listening" in line)

    async def shown_by(self, *command):
        process = await self._start(*command)
        shown = (await process.communicate())[0].decode()
        assert process.returncode == 0, shown[-3000:]
        return shown

    async def close(self):
        for process in self._processes:
            if process.returncode is None:
                for each in (*psutil.Process(process.pid).children(recursive=True), process):
                    each.kill()
                await process.communicate()

    def ledger(self, kind):
        database = Database(Settings(data_dir=self.home / "data"))
        calls = database.run(lambda connection: list(reports.all_calls(connection, reports.Scope())))
        database.close()
        return [call for call in calls if call.kind == kind]

    @property
    def refusals(self):
        """The judge's are left out: it finds out by trying whether a model gives logprobs."""
        return [seen.error for seen in self.sim.requests if seen.status != 200 and not seen.is_judge]

    @property
    def badge_went_upstream(self):
        return any(b"[effortgate: " in seen.raw for seen in self.sim.requests)

    async def _start(self, *command):
        streams = {"stdin": asyncio.subprocess.DEVNULL, "stdout": asyncio.subprocess.PIPE}
        process = await asyncio.create_subprocess_exec(
            *command, cwd=self.home / "project", env=self.environment, stderr=asyncio.subprocess.STDOUT, **streams
        )
        self._processes.append(process)
        return process


@pytest.fixture
async def desk(tmp_path, name):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Use tests/agents/run.sh, which cuts off the network."
    sim = Simulator()
    async with sim.serve() as upstream:
        desk = Desk(AGENTS[name], tmp_path, sim, upstream)
        yield desk
        await desk.close()
