"""Whether an upstream answers and takes its key. Listing its models shows both, and costs nothing."""

import asyncio
from contextlib import suppress

import aiohttp

from proxy.cli.doctor_finding import Finding, Status
from proxy.errors import Refusal
from proxy.protocols.rawjson import ODD_SHAPE, decode, word
from proxy.server.models import ANTHROPIC_VERSION
from proxy.server.transport import Transport, read_whole
from proxy.server.upstreams import Upstream

LIST_SECONDS = 20
PROXY_FIX = "Correct HTTPS_PROXY or HTTP_PROXY, or list this host in NO_PROXY."
NETWORK_FIXES: dict[type[Exception], str] = {
    aiohttp.ClientConnectorCertificateError: "If a company's CA signs it, name that CA's PEM file in SSL_CERT_FILE.",
    aiohttp.ClientSSLError: "It may not speak TLS: try http:// in the URL.",
    aiohttp.ClientProxyConnectionError: PROXY_FIX,
    aiohttp.ClientHttpProxyError: PROXY_FIX,
}


async def check_upstream(transport: Transport, upstream: Upstream) -> tuple[Finding, list[str]]:
    """Also returns the models that it lists."""
    setting, base = f"upstreams.{upstream.name}", upstream.base.with_query(None)

    def found(status: Status, what: str, fix: str = "") -> tuple[Finding, list[str]]:
        return Finding("upstream", status, f"{upstream.name} at {base} {what}", fix), []

    try:
        async with asyncio.timeout(LIST_SECONDS):
            headers = upstream.headers({"anthropic-version": ANTHROPIC_VERSION}, "models")
            response = await transport.send(upstream, "models", headers, b"", method="GET")
            body = await read_whole(upstream, response)
    except TimeoutError:
        return found("failed", f"gave no answer in {LIST_SECONDS} s.", f"Check {setting}.url and the firewall.")
    except Refusal as refusal:
        fixes = (fix for kind, fix in NETWORK_FIXES.items() if isinstance(refusal.__context__, kind))
        usual = f"Start it or correct {setting}.url. Behind a company's proxy, set HTTPS_PROXY."
        return Finding("upstream", "failed", refusal.message, next(fixes, usual)), []
    status = response.status
    if status == 200 and (listed := _models_in(body)) is not None:
        return found("ok", f"lists {len(listed)} models.")[0], listed
    if status == 407:
        return found("failed", "is behind a proxy that wants a password.", PROXY_FIX)
    if status in (401, 403) and upstream.key:
        return found("failed", f"refuses the key ({status}).", f"Correct {setting}.api_key, or the key in --key-env.")
    if status in (401, 403):
        fix = "To check its models, name the variable that holds a key for it: --key-env NAME."
        return found("skipped", "answers, and takes each caller's own key.", fix)
    if 300 <= status < 400:
        return found("failed", "redirects, and no redirect is followed.", f"Put the final address in {setting}.url.")
    if status == 429 or status >= 500:
        return found("failed", f"answers {status}.", "See the provider's status page and your quota, and try again.")
    fix = f"{setting}.url must be the base URL as an OpenAI SDK takes it, which mostly ends in /v1."
    return found("warning", f"has no list of models ({status}, {response.content_type}).", fix)


def _models_in(body: bytes) -> list[str] | None:
    with suppress(*ODD_SHAPE, UnicodeDecodeError, RecursionError):
        return [name for model in decode(body)["data"] if (name := word(model, "id"))]
    return None
