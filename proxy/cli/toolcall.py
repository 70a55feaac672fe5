"""Runs a tool for a command: in this process, or on a running server."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from cyclopts import Parameter

from proxy.api import Client, connect

T = TypeVar("T")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Target:
    """Where the tool runs.

    Args:
        url: A running server, else EFFORTGATE_URL, else the tool runs here. The key comes from EFFORTGATE_KEY.
        config: The settings file, when the tool runs here.
    """

    url: str | None = None
    config: Path | None = None


HERE = Target()


def with_client(target: Target, work: Callable[[Client], Awaitable[T]]) -> T:
    async def run() -> T:
        async with connect(target.url, config=target.config) as client:
            return await work(client)

    return asyncio.run(run())


def call_tool(target: Target, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return with_client(target, lambda client: client.call(name, arguments))
