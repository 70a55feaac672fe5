"""Fuzzes effortgate's own parsers with atheris: `python -m tests.fuzz --help`.

A target takes bytes and raises only on a fault. The tests replay `findings/TARGET/`: inputs that once did.
"""
