"""Fuzzes effortgate's own parsers with atheris: `python -m tests.fuzz --help`.

A target takes bytes and raises only on a fault. `findings/TARGET/` holds inputs that once did, and the tests replay them.
"""
