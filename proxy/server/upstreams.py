"""The configured upstreams: which one serves a model, and which key may go to it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from urllib.request import getproxies, proxy_bypass

from cachetools import LRUCache
from yarl import URL

from proxy.access.access import KEY_HEADERS
from proxy.conversation.caller import KEY_PREFIX
from proxy.errors import Refusal, SettingsError
from proxy.settings.upstreams import PROVIDER_AT, UpstreamSettings

HOP_BY_HOP = ("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "proxy-authorization")
NOT_FORWARDED = frozenset(
    (*HOP_BY_HOP, "host", "content-length", "content-encoding", "accept-encoding", "expect", "cookie", "origin")
)
# A caller's account at its provider means nothing beside another key.
ACCOUNT_HEADERS = frozenset((*KEY_HEADERS, "openai-organization", "openai-project", "chatgpt-account-id"))
MESSAGES_ELSEWHERE = ("api.deepseek.com", "api.minimax.io", "api.minimaxi.com")
LONGEST_REST_SECONDS = 600


@dataclass(frozen=True, eq=False)
class Upstream:
    name: str
    base: URL
    key: str | None = None
    stated_provider: str | None = None
    key_routes: tuple[str, ...] = ()

    @cached_property
    def provider(self) -> str | None:
        return self.stated_provider or PROVIDER_AT.get(self.base.raw_authority)

    @cached_property
    def proxy(self) -> str | None:
        """Read once: aiohttp's own look-up costs a thread at each request, and would send .netrc's passwords."""
        proxies = getproxies()
        local = self.base.host in ("localhost", "127.0.0.1", "::1")
        found = (
            None
            if local or proxy_bypass(self.base.raw_authority)
            else proxies.get(self.base.scheme, proxies.get("all"))
        )
        return found if found is None or "://" in found else f"http://{found}"

    def same_origin(self, other: "Upstream") -> bool:
        return (self.base.scheme, self.base.host, self.base.port) == (
            other.base.scheme,
            other.base.host,
            other.base.port,
        )

    def url(self, path: str, query: str = "") -> URL:
        """`path` and `query` are percent-encoded already."""
        if not query:
            return _url(self.base, path)
        if self.key:
            query = "&".join(pair for pair in query.split("&") if pair and not pair.startswith("key="))
        return _with_query(_url(self.base, path), query)

    def headers(self, forwarded: Mapping[str, str], path: str) -> dict[str, str]:
        """With this upstream's own key in place of the caller's, if it has one."""
        if not self.key:
            return dict(forwarded)
        headers = without_account(forwarded)
        if self.provider == "anthropic" or path.startswith("messages"):
            headers["x-api-key"] = self.key
        if self.provider != "anthropic" or path.startswith("chat/"):
            headers["authorization"] = f"Bearer {self.key}"
        return headers


class Upstreams:
    def __init__(self, settings: Mapping[str, UpstreamSettings]) -> None:
        self._settings = settings
        self.all = {
            name: Upstream(
                name,
                URL(each.url),
                each.api_key.get_secret_value() if each.api_key else None,
                each.provider,
                each.key_routes,
            )
            for name, each in settings.items()
        }
        self._resting: LRUCache[tuple[str, str], float] = LRUCache(10_000)
        self.route = lru_cache(1024)(self._route)
        for name, each in settings.items():
            for fallback in (self.all[other] for other in each.fallbacks):
                if not fallback.key and not fallback.same_origin(self.all[name]):
                    message = f"upstreams.{fallback.name} needs an api_key to be a fallback of {name}"
                    raise SettingsError(f"{message}: a caller's key goes only to the first upstream's address.")

    def _route(self, model: str | None) -> tuple[Upstream, ...]:
        """The first upstream that names the model, else the first that takes any; then its fallbacks."""
        named = (name for name, each in self._settings.items() if model and _names(each.models, model))
        spare = {fallback for each in self._settings.values() for fallback in each.fallbacks}
        in_order = sorted(self._settings, key=lambda name: name in spare)
        catching = (name for name in in_order if "*" in self._settings[name].models)
        first = min(named, key=in_order.index, default=None) or next(catching, None)
        if first is None and model is None:
            first = next(iter(in_order), None)
        if first is None:
            raise Refusal(404, "no_upstream", f"No upstream is set for the model {model!r}. See upstreams.NAME.models.")
        return tuple(self.all[name] for name in dict.fromkeys((first, *self._settings[first].fallbacks)))

    def in_order(self, route: tuple[Upstream, ...], caller_id: str, cached_at: str) -> list[Upstream]:
        """Where the conversation's cache is comes first, and an upstream that asked us to wait comes last."""
        if len(route) == 1:
            return list(route)
        now = time.monotonic()
        return sorted(
            route, key=lambda each: (self._resting.get(_who(each, caller_id), 0) > now, each.name != cached_at)
        )

    def rest(self, upstream: Upstream, caller_id: str, seconds: float) -> None:
        self._resting[_who(upstream, caller_id)] = time.monotonic() + min(seconds, LONGEST_REST_SECONDS)


def forwardable(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in headers.items()
        if name not in NOT_FORWARDED and not name.startswith("x-effortgate-") and not _holds_our_key(name, value)
    }


def without_account(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in ACCOUNT_HEADERS}


def _holds_our_key(name: str, value: str) -> bool:
    if KEY_PREFIX not in value or name not in KEY_HEADERS:
        return False
    return any(word.startswith(KEY_PREFIX) for word in value.replace(",", " ").split())


def _names(patterns: tuple[str, ...], model: str) -> bool:
    return any(pattern != "*" and fnmatchcase(model.lower(), pattern.lower()) for pattern in patterns)


def _who(upstream: Upstream, caller_id: str) -> tuple[str, str]:
    """A rate limit belongs to a provider's key."""
    return upstream.name, "" if upstream.key else caller_id


@lru_cache(256)
def _url(base: URL, path: str) -> URL:
    prefix = base.raw_path.rstrip("/")
    if path.startswith("messages") and base.host in MESSAGES_ELSEWHERE and "anthropic" not in prefix:
        prefix = "/anthropic/v1"
    return base.with_path(f"{prefix}/{path}", encoded=True, keep_query=True)


def _with_query(url: URL, query: str) -> URL:
    kept = [pair for pair in query.split("&") if pair and not pair.partition("=")[2].startswith(KEY_PREFIX)]
    return URL(f"{url}{'&' if url.raw_query_string else '?'}{'&'.join(kept)}", encoded=True) if kept else url
