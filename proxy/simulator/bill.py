"""What the simulated provider would charge."""

from dataclasses import dataclass

from proxy.simulator.models import Model
from proxy.simulator.prompt import Usage


@dataclass
class Bill:
    calls: int = 0  # every call for a reply, the refused ones too
    refused: int = 0
    input_tokens: int = 0  # includes the cached ones
    cached_tokens: int = 0
    output_tokens: int = 0  # includes reasoning
    reasoning_tokens: int = 0
    cost: float = 0  # USD
    effort_misses: int = 0
    prefix_breaks: int = 0

    def charge(self, model: Model, usage: Usage) -> float:
        counts = (usage.input - usage.cached - usage.written, usage.cached, usage.written, usage.output)
        cost = sum(count * price for count, price in zip(counts, model.price, strict=True)) / 1e6
        self.input_tokens += usage.input
        self.cached_tokens += usage.cached
        self.output_tokens += usage.output
        self.reasoning_tokens += usage.reasoning
        self.cost += cost
        return cost
