"""Puts a reply on the wire, as well or as badly as a `Fault` says."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec
from starlette.types import Send

from proxy.simulator.prompt import Json
from proxy.simulator.script import Fault

GARBAGE = "<html>Bad gateway {"


@dataclass
class Delivery:
    status: int
    content_type: str
    frames: Sequence[bytes]
    fault: Fault = field(default_factory=Fault)

    @classmethod
    def of_body(cls, status: int, body: Json, fault: Fault) -> "Delivery":
        data = GARBAGE.encode() if fault.garbage else msgspec.json.encode(body)
        if fault.cut_after is not None:
            data = data[: len(data) // 2]
        return cls(status, "application/json", [data], fault)

    @classmethod
    def of_events(cls, events: Iterable[Json | str], error: Json, fault: Fault) -> "Delivery":
        sent = list(events)[: fault.cut_after]
        if fault.error_after is not None:
            sent[fault.error_after :] = [error]
        if fault.garbage:
            sent.insert(len(sent) // 2, GARBAGE)
        return cls(200, "text/event-stream; charset=utf-8", [_frame(event, fault.crlf) for event in sent], fault)

    async def send(self, send: Send) -> None:
        fault = self.fault
        if fault.stall and fault.stall_after is None:
            await asyncio.sleep(fault.stall)
        headers = {"content-type": self.content_type, **fault.headers}
        raw_headers = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": self.status, "headers": raw_headers})
        for index, frame in enumerate(self.frames):
            if pause := fault.delay + (fault.stall if index == fault.stall_after else 0):
                await asyncio.sleep(pause)
            size = fault.split or len(frame)
            for start in range(0, len(frame), size):
                await send({"type": "http.response.body", "body": frame[start : start + size], "more_body": True})
                if fault.split:
                    await asyncio.sleep(0)  # lets the reader see each piece alone
        if fault.cut_after is None:  # otherwise the server drops the connection, since the response is unfinished
            await send({"type": "http.response.body", "body": b""})


def _frame(event: Json | str, crlf: bool) -> bytes:
    fields = [(b"data", event.encode() if isinstance(event, str) else msgspec.json.encode(event))]
    if isinstance(event, dict) and "type" in event:
        fields.insert(0, (b"event", event["type"].encode()))
    colon, end = (b":", b"\r\n") if crlf else (b": ", b"\n")
    return b"".join(name + colon + value + end for name, value in fields) + end
