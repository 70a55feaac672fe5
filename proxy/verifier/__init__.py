"""Judges work with a model: compare, select, track and the session check.

From the bottom up: `scale` reads letters and logprobs, and `tournament` ranks; both are pure and need only the
standard library. `evidence` fits a run into a prompt. `judge` gets one readable answer out of a model. `checks` are
the four checks, and `gate` runs them when an agent stops. The method is that of LLM-as-a-Verifier, and the order at a
stop that of dsh-llm-verifier.
"""
