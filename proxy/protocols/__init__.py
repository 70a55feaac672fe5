"""Bytes to and from the neutral view, with no I/O. Only this package knows a wire format.

Each protocol is a package of three parts: `wire` reads and edits requests and whole replies, `reader` follows one
upstream stream, and `writer` makes one client stream out of one or more of those. Whatever is not edited stays raw
bytes, so unknown fields and key order survive.
"""

from proxy.protocols.chat.wire import Chat
from proxy.protocols.messages.wire import Messages
from proxy.protocols.responses.wire import Responses
from proxy.protocols.wire import Wire

WIRES: dict[str, Wire] = {wire.name: wire for wire in (Chat(), Responses(), Messages())}
