"""The schema. Importing this package registers every table."""

from proxy.store.tables import access, ledger, records, taste
from proxy.store.tables.base import metadata

__all__ = ["access", "ledger", "metadata", "records", "taste"]
