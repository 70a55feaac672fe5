"""What a page is given, and what it gives back."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlencode

from sqlalchemy import Connection
from starlette.requests import Request

from proxy.console.signin import LINK_ADMIN, Viewer
from proxy.errors import Refusal
from proxy.server.services import Services

T = TypeVar("T")
HOME = "/console"
LARGEST_NUMBER = 10**7  # so that an offset of that many pages fits the database's integers


@dataclass(frozen=True)
class Page:
    template: str
    context: Mapping[str, Any] = field(default_factory=dict)
    status: int = 200


@dataclass
class Visit:
    services: Services
    request: Request
    lanes: asyncio.Semaphore  # shared by all visits
    viewer: Viewer = field(default_factory=Viewer)
    form: Mapping[str, str] = field(default_factory=dict)

    async def read(self, work: Callable[[Connection], T]) -> T:
        async with self.lanes:
            return await self.services.database.read(work)

    async def compute(self, work: Callable[..., T], *arguments: object) -> T:
        async with self.lanes:
            return await asyncio.to_thread(work, *arguments)

    @property
    def address(self) -> str:
        scope = self.request.scope
        return str(b"?".join(filter(None, (scope["raw_path"], scope["query_string"]))), "latin-1")

    @property
    def after_sign_in(self) -> str:
        """The page that was asked for, and never another site."""
        wanted = self.form.get("next") or self.query.get("next") or (self.address if not self.form else "")
        return wanted if re.fullmatch(rf"{HOME}(?!/sign-)([/?#][!-~]*)?", wanted) else HOME

    @property
    def query(self) -> Mapping[str, str]:
        return self.request.query_params

    @property
    def is_poll(self) -> bool:
        """An open page asks again by itself."""
        return "x-console-poll" in self.request.headers

    @property
    def cookie_name(self) -> str:
        """Browsers share cookies between a host's ports, and each port may be another effortgate."""
        port = self.request.headers.get("host", "").rpartition(":")[2]
        return f"effortgate{port if port.isascii() and port.isdigit() else ''}"

    @property
    def cookie(self) -> str:
        return self.request.cookies.get(self.cookie_name, "")

    @property
    def is_https(self) -> bool:
        headers, public = self.request.headers, self.services.settings.console.public_url or ""
        return headers.get("x-forwarded-proto") == "https" or public.startswith(f"https://{headers.get('host')}")

    @property
    def origin(self) -> str:
        host = self.request.headers.get("host", "localhost")
        return self.services.settings.console.public_url or f"{'https' if self.is_https else 'http'}://{host}"

    def number(self, name: str) -> int:
        """0 where the query has none."""
        given = self.query.get(name) or "0"
        if not (given.isascii() and given.isdigit() and len(given) < len(str(LARGEST_NUMBER))):
            raise Refusal(400, "invalid_query", f"{name} must be a whole number under {LARGEST_NUMBER:,}.")
        return int(given)

    def link(self, **changes: object) -> str:
        """This page, with some of its query changed."""
        return "?" + urlencode({name: value for name, value in {**self.query, **changes}.items() if value})

    def name_of(self, caller_id: str) -> str:
        caller = LINK_ADMIN if caller_id == LINK_ADMIN.id else self.services.access.active(caller_id)
        return caller.name if caller else caller_id

    def require(self, allowed: bool, who: str) -> None:
        if not allowed:
            raise Refusal(403 if self.viewer.signed_in else 401, "role_required", f"This needs {who}.")
