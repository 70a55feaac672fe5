"""Sign-ins. Only digests of links and cookies are stored, so reading the database signs nobody in."""

import secrets
from dataclasses import dataclass

from proxy.access.access import OWN_HEADER, SUPPLIED_ADMIN
from proxy.access.keys import digest
from proxy.conversation.caller import KEY_PREFIX, Caller
from proxy.errors import Refusal
from proxy.server.services import Services
from proxy.store.records import DAY

LINK_SECONDS = DAY
SIGN_IN_SECONDS = 7 * DAY
ALL_SIGN_INS = "\nconsole"  # their session in the records; no header can name it
LINK_ADMIN = Caller("console", "console link", "admin")
GUEST = Caller("console-guest", "guest")


@dataclass(frozen=True)
class Viewer:
    caller: Caller = GUEST
    csrf: str = ""

    @property
    def signed_in(self) -> bool:
        return self.caller.role is not None

    @property
    def is_admin(self) -> bool:
        return self.caller.role == "admin"

    @property
    def may_rule(self) -> bool:
        return self.caller.role in ("arbiter", "admin")

    @property
    def confined_to(self) -> str | None:
        """The one caller whose figures this viewer sees. A guest is let in on loopback alone."""
        return self.caller.id if self.signed_in and not self.is_admin else None

    def may_read_text_of(self, caller_id: str) -> bool:
        return self.is_admin or self.confined_to == caller_id


async def sign_in_link(services: Services, origin: str) -> str:
    """Signs in one browser as an admin, on any replica. Raises StoreUnavailable."""
    return f"{origin}/console/sign-in?token={await _issue(services, 'link', LINK_ADMIN.id, LINK_SECONDS)}"


async def sign_in_by_link(services: Services, token: str) -> str:
    """This and the next return the cookie's value."""
    if not await services.records.take(_record("link", token)):
        message = "This link was used already, or is over a day old. Each start of the server prints a new one."
        raise Refusal(401, "link_spent", message)
    return await _issue(services, "cookie", LINK_ADMIN.id, SIGN_IN_SECONDS)


async def sign_in_by_key(services: Services, key: str) -> str:
    if not key.startswith(KEY_PREFIX):
        raise Refusal(401, "invalid_key", f"An effortgate key starts with {KEY_PREFIX}. A provider's key will not do.")
    caller = await services.identify({OWN_HEADER: key})
    holder = _supplied_admin(services) if caller.id == SUPPLIED_ADMIN.id else caller.id
    return await _issue(services, "cookie", holder, SIGN_IN_SECONDS)


async def sign_out(services: Services, cookie: str) -> None:
    await services.records.take(_record("cookie", cookie))


async def viewer_with(services: Services, cookie: str) -> Viewer:
    holder = (await services.records.get(_record("cookie", cookie)) or b"").decode() if cookie else ""
    if holder == LINK_ADMIN.id:
        caller: Caller | None = LINK_ADMIN
    else:
        caller = services.access.active(SUPPLIED_ADMIN.id if holder == _supplied_admin(services) else holder)
    return Viewer(caller, digest(f"csrf {cookie}")) if caller else Viewer()


def _supplied_admin(services: Services) -> str:
    """`admin_key` keeps its id when it is replaced, so its sign-ins name the secret."""
    secret = services.settings.admin_key
    return digest(f"holder {secret.get_secret_value() if secret else ''}")


async def _issue(services: Services, kind: str, holder: str, seconds: float) -> str:
    token = secrets.token_urlsafe(24)
    services.records.put(_record(kind, token), holder.encode(), seconds, ALL_SIGN_INS)
    await services.records.flush()
    return token


def _record(kind: str, token: str) -> str:
    return f"console-{kind}:{digest(token)}"
