"""Shared rules for choices that no test settles: agents propose and confirm them, and a person settles disputes.

History is a list of `events`, and `book` is a pure fold over it that also says which event may come next. `history`
stores the list and lets one writer at a time decide on a current fold, so live calls and imports obey the same rules.
`registry` adds the rules from a team's file, and `views` decides what each caller is shown.
"""

from proxy.taste.cases import case_id
from proxy.taste.events import Judgment, Proposal, Ruling, Vote
from proxy.taste.rules import Rule, rules_text
from proxy.taste.taste import Taste

__all__ = ["Judgment", "Proposal", "Rule", "Ruling", "Taste", "Vote", "case_id", "rules_text"]
