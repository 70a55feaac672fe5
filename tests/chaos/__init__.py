"""A seeded fault campaign against two real servers on a PostgreSQL of its own: `python -m tests.chaos --help`.

The seed fixes the conversations, each request's fault and the order of the outages. How they interleave is up to the
operating system. Linux only: the disks are small file systems in a mount namespace that ends with the run.
"""
