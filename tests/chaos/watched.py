"""The `effortgate` command itself, but SIGUSR1 makes it print what it holds."""

import asyncio
import gc
import json
import signal

from proxy.cli import main

PER_REQUEST = {"Exchange", "Attempt", "Meter", "MeteredCall", "ClientResponse", "Framer", "Reservation"}


def print_holdings(_number, _frame):
    gc.collect()
    left = sum(type(each).__name__ in PER_REQUEST for each in gc.get_objects())
    print(json.dumps({"tasks": len(asyncio.all_tasks()), "request_objects": left}), flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, print_holdings)
    main()
