"""Settings: frozen, so that a request keeps the ones it began with while newer ones replace them."""

from proxy.settings.root import Settings
from proxy.settings.sources import Sources

__all__ = ["Settings", "Sources"]
