"""A model provider for the demo, the tests and the benchmarks, as strict as the real ones.

It is the proxy's oracle, so it shares no code and no model table with it. Each protocol's module reads a body into
a `Prompt` of flat items, refusing what the real API refuses, and writes a `Reply` back. The cache, the bill, the
judge and the faults are written once, against those two.
"""

from proxy.simulator.agent import shell_call
from proxy.simulator.app import Simulator
from proxy.simulator.bill import Bill
from proxy.simulator.script import Fault, Say, Seen, ToolCall

__all__ = ["Bill", "Fault", "Say", "Seen", "Simulator", "ToolCall", "shell_call"]
