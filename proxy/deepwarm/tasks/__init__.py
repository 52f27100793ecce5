"""`deepwarm task` and `deepwarm review` drive the user's own agent until its work is done.

A *pass* is one run of the agent. Later passes resume its conversation, so they hit the cache.
The *work* is in the user's own tree. No branch is made, and the index is left alone.
A *snapshot* records the tree at the start and after each pass, outside the user's history.
*Checks* are the user's commands. The work is *delivered* if they pass, unaltered, at the end.
The *oracle* is a second model that decides when the work is done.
The *pack* is a choice of files and excerpts that goes with the first prompt.

`starting.py` decides what a run starts from, `passes.py` has its loop, and `receipt.py` its result.
The proxy knows nothing of tasks. A task talks to the proxy only over HTTP, in `proxy_client.py`.
"""
