"""Who a caller is, and what its key allows.

Every process keeps all keys in memory and asks the database each second whether they changed, so a request costs a
database trip only if its key has a rate limit or a budget. While the database is down, known keys work for a bounded
time, each process counts rates alone, and calls against a budget are refused.
"""

from proxy.access.access import Access
from proxy.access.budgets import Reservation
from proxy.access.keys import Key, KeySpec, Period

__all__ = ["Access", "Key", "KeySpec", "Period", "Reservation"]
