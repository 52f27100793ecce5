"""What the proxy changes in a request.

`hold` decides how much of the conversation is replayed as it was sent. The rest is the *tail* of a
*draft*. Each rewrite below passes over the tail once and says whether it changed anything; the
result is frozen for later requests. A rewrite is named like its setting.
"""

from collections.abc import Callable

from deepwarm.rewrites.bootstrap import bootstrap
from deepwarm.rewrites.draft import Draft
from deepwarm.rewrites.error_hints import error_hints
from deepwarm.rewrites.guard_warning import guard_warning
from deepwarm.rewrites.hashlines import hashlines
from deepwarm.rewrites.mend import mend
from deepwarm.rewrites.prune_thinking import prune_thinking
from deepwarm.rewrites.replay_turns import replay_turns
from deepwarm.rewrites.rereads import rereads
from deepwarm.rewrites.restore_calls import restore_calls
from deepwarm.rewrites.sort_tools import sort_tools
from deepwarm.rewrites.system_in_place import system_in_place

REWRITES: list[Callable[[Draft], bool]] = [
    sort_tools,
    replay_turns,
    prune_thinking,
    system_in_place,
    rereads,
    hashlines,
    restore_calls,
    error_hints,
    guard_warning,
    mend,  # from here on, a slot may send no message, or several
    bootstrap,
]
