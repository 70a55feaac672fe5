"""The `effortgate` command itself, but SIGUSR1 makes it print what it holds."""

import asyncio
import gc
import json
import signal
import sys

from cachetools import Cache

from proxy.cli import main
from proxy.conversation.lines import Lines
from proxy.conversation.outline import Outlines

PER_REQUEST = {"Exchange", "Attempt", "Meter", "MeteredCall", "ClientResponse", "Framer", "Reservation"}


def empty_caches():
    """They are bounded, but fill slowly, and would hide a leak as they grow."""
    gc.unfreeze()
    for each in gc.get_objects():
        if type(each) is Outlines:
            each.__init__()
        elif type(each) is Lines:
            each.__init__(each._records)
        elif Cache in type(each).__mro__:
            each.clear()


def print_holdings(_number, _frame):
    empty_caches()
    gc.collect()
    left = sum(type(each).__name__ in PER_REQUEST for each in gc.get_objects())
    held = {"tasks": len(asyncio.all_tasks()), "request_objects": left, "allocations": sys.getallocatedblocks()}
    print(json.dumps(held), flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, print_holdings)
    main()
