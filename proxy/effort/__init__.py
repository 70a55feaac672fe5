"""Chooses a request's reasoning effort.

`scorers` rate what the person asked. `policy` decides who picks the level and which one is wanted, `ladder` knows what
each model accepts, and `placement` brings the wanted level about without spoiling the prompt cache.
"""
