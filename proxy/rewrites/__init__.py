"""What the proxy changes in a request.

`hold` decides how much of the conversation is replayed as it was sent. The rest is the *tail* of a
*draft*. Each rewrite below passes over the tail once and says whether it changed anything; the
result is frozen for later requests. A rewrite is named like its setting.
"""

from collections.abc import Callable

from proxy.rewrites.bootstrap import bootstrap
from proxy.rewrites.draft import Draft
from proxy.rewrites.error_hints import error_hints
from proxy.rewrites.guard_warning import guard_warning
from proxy.rewrites.hashlines import hashlines
from proxy.rewrites.mend import mend
from proxy.rewrites.prune_thinking import prune_thinking
from proxy.rewrites.replay_turns import replay_turns
from proxy.rewrites.rereads import rereads
from proxy.rewrites.restore_calls import restore_calls
from proxy.rewrites.sort_tools import sort_tools
from proxy.rewrites.system_in_place import system_in_place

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
