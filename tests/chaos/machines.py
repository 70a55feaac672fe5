"""What the campaign breaks: a database, small disks and the servers."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

DISK_SIZE = "24m"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __init__(self, folder):
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not found:
            sys.exit("The campaign needs PostgreSQL's server programs (initdb, pg_ctl).")
        self._bin, self._folder, self.port = Path(found).parent, folder, free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses root
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        folder.mkdir()
        if self._user:
            shutil.chown(folder, self._user)

    async def create(self):
        await self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        await self.start()

    async def start(self):
        # Only processes are killed, never the machine, so the page cache is as good as the disk.
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off"
        await self._run("pg_ctl", "start", "--wait", "--log=server.log", "-o", options)

    async def stop(self, mode):
        if (self._folder / "postmaster.pid").exists():
            await self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    async def freeze(self, seconds):
        """Connections stay open, and nothing answers."""
        parent = psutil.Process(int((self._folder / "postmaster.pid").read_text().split()[0]))
        parent.suspend()
        family = parent.children()
        try:
            _signal_all(family, signal.SIGSTOP)
            await asyncio.sleep(seconds)
        finally:
            _signal_all([*family, parent], signal.SIGCONT)

    async def _run(self, program, *arguments):
        command = [self._bin / program, f"--pgdata={self._folder}", *arguments]
        await asyncio.to_thread(
            subprocess.run, command, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL, check=True
        )


def _signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Disk:
    """A tmpfs that lasts as long as the process which mounted it."""

    def __init__(self, folder):
        folder.mkdir()
        script = f'mount -t tmpfs -o size={DISK_SIZE} chaos "$0" && echo mounted && cat'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not self._holder.stdout.readline():
            sys.exit("The campaign needs user namespaces, to mount a small disk.")
        self.path = Path(f"/proc/{self._holder.pid}/root{folder}")

    async def fill(self, seconds):
        """Also takes whatever room the server frees meanwhile."""
        filler = self.path / "filler"
        with filler.open("wb", buffering=0) as file:
            for _ in range(int(seconds * 20)):
                with suppress(OSError):
                    while file.write(bytes(2**20)):
                        pass
                await asyncio.sleep(0.05)
        filler.unlink()

    def close(self):
        self._holder.communicate()


class Replica:
    def __init__(self, name, folder, settings):
        self.name, self.disk, self.log = name, Disk(folder / name), folder / f"{name}.log"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.up = False
        self.process = None
        own = {"EFFORTGATE_DATA_DIR": str(self.disk.path / "data"), "EFFORTGATE_PORT": str(self.port)}
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("EFFORTGATE_")}
        self._environment |= settings | own

    async def run(self, *arguments):
        with self.log.open("ab") as log:
            return await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "tests.chaos.watched", *arguments),
                env=self._environment,
                stdout=subprocess.PIPE,
                stderr=log,
            )

    async def start(self, tries=20):
        """Tries again as a supervisor would, since no server starts while its database is down."""
        for _ in range(tries):
            self.process = await self.run("serve")
            if await self.process.stdout.readline():
                await asyncio.sleep(0.3)  # it listens just after it has announced itself
                self.up = True
                return
            await self.process.wait()
            await asyncio.sleep(1)
        raise RuntimeError(f"{self.name} does not start: see {self.log}")

    async def stop(self, number):
        self.up = False
        if self.process and self.process.returncode is None:
            self.process.send_signal(number)
            await self.process.communicate()

    async def holdings(self):
        self.process.send_signal(signal.SIGUSR1)
        while not (line := await self.process.stdout.readline()).startswith(b"{"):
            assert line, f"{self.name} has died"
        return json.loads(line) | {"memory_mb": round(psutil.Process(self.process.pid).memory_info().rss / 2**20)}

    def sockets(self, database_port):
        """The database's pool is counted apart: it is bounded, and never shrinks."""
        process = psutil.Process(self.process.pid)
        pooled = sum(bool(each.raddr) and each.raddr.port == database_port for each in process.net_connections())
        return {"descriptors": process.num_fds() - pooled, "database_connections": pooled}

    def spooled_files(self):
        return list(self.disk.path.glob("data/spool/*/*"))
