"""Sign-ins. Only digests of links and cookies are stored, so reading the database signs nobody in."""

import secrets

from proxy.access.keys import digest
from proxy.server.services import Services
from proxy.store.records import DAY

LINK_SECONDS = DAY
NO_SESSION = "\n"  # one that nobody can name, and so nobody can forget


async def sign_in_link(services: Services, origin: str) -> str:
    """Signs in one browser as an admin, on any replica. Raises StoreUnavailable."""
    token = secrets.token_urlsafe(24)
    services.records.put(f"console-link:{digest(token)}", b"admin", LINK_SECONDS, NO_SESSION)
    await services.records.flush()
    return f"{origin}/console/sign-in?token={token}"
