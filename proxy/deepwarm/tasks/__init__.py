"""`deepwarm task` and `deepwarm review` drive the user's own agent until its work is done.

A *pass* is one run of the agent. Later passes resume its conversation, so they hit the cache.
The *workspace* keeps what each pass changed, on a *scratch branch*, and *delivers* it at the end.
*Checks* are the user's commands, which must pass on the tree that is delivered.
The *oracle* is a second model that decides when the work is done.
The *pack* is a choice of files and excerpts that goes with the first prompt.

`passes.py` has the loop. The proxy knows nothing of this package, which reads it through `/stats`.
"""
