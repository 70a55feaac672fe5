from contextlib import nullcontext

from tests.fuzz import parsers
from tests.fuzz.whole import Whole


def open_target(name, folder):
    return Whole(folder) if name == "whole" else nullcontext(getattr(parsers, name))
