"""A conversation, whichever protocol carries it.

An agent resends its whole history at every step, so nothing here decodes an item twice: `outline` remembers the few
facts that matter about each one. `history` hashes those into anchors. Each reply leaves a `line` under its anchor,
which holds the session, the task, the effort in force and the splices; the next request finds it and reads only what
has been added since. `splices` then rebuilds what the upstream saw from what the client holds.
"""
