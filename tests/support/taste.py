from types import SimpleNamespace

from proxy.conversation.caller import Caller
from proxy.server.tools.taste import TOOLS
from proxy.settings.taste import TasteSettings
from proxy.taste import Taste

AUTHOR, ANN, BOB, CAT, DAN = (Caller(f"key_{name}", name, "agent") for name in ("author", "ann", "bob", "cat", "dan"))
ARBITER = Caller("key_arbiter", "arbiter", "arbiter")
ADMIN = Caller("key_admin", "admin", "admin")
GUEST = Caller("caller_1", "guest")
EVIDENCE = {"case": "api:name", "anchor": "api.py:1", "reason": "It reads well.", "model": "m1"}
PROPOSAL = EVIDENCE | {
    "domain": "code",
    "rule_id": "names",
    "clause": "How functions are named.",
    "candidates": ["snake", "camel", "kebab"],
    "selected": "snake",
}
RULES_FILE = """\
[[rules]]
domain = "code"
rule_id = "names"
clause = "From the file."
candidates = ["snake", "camel"]
selected = "camel"
"""


class Team:
    """Calls the five tools as a client would, on a Taste of its own."""

    def __init__(self, database, settings, rules_file=None):
        self.settings = settings.model_copy(update={"taste": TasteSettings(rules_file=rules_file)})
        self.taste = Taste(database, lambda: self.settings)

    async def call(self, caller, name, **arguments):
        tool = next(tool for tool in TOOLS if tool.name == f"taste_{name}")
        return await tool.call(SimpleNamespace(taste=self.taste), caller, arguments)

    async def propose(self, caller=AUTHOR, **changes):
        return await self.call(caller, "update", action="propose", **PROPOSAL | changes)

    async def endorse(self, caller, proposal, verdict="snake", **changes):
        arguments = EVIDENCE | target(proposal) | {"verdict": verdict} | changes
        return await self.call(caller, "update", action="endorse", **arguments)

    async def resolve(self, proposal, disposition="accept", caller=ARBITER, **changes):
        arguments = target(proposal) | {"disposition": disposition, "reason": "Ruled."} | changes
        return await self.call(caller, "update", action="resolve", **arguments)

    async def record(self, caller=GUEST, **changes):
        arguments = EVIDENCE | {"domain": "code", "rule": "names", "verdict": "snake"} | changes
        return await self.call(caller, "record", **arguments)

    async def agreed(self, verdict="snake", **changes):
        """A new revision, with two votes for `verdict`."""
        proposal = await self.propose(**changes)
        await self.endorse(ANN, proposal, verdict)
        return await self.endorse(BOB, proposal, verdict)

    async def rules(self):
        return (await self.call(GUEST, "rules"))["rules"]


def target(proposal):
    return {"proposal_id": proposal["proposal_id"], "revision": proposal["revision"]}
