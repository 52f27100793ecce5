"""Pure functions here tell what is context, whether a call failed, and which tools an agent has.

A *block* is a piece of context that an agent generates: a system prompt, or a *wrapper* such as
`<system-reminder>` in a user message. Its lines are *facts* (the date, git status, a folder tree),
which go stale by themselves, or *rules* (everything else), which change only when someone means
them to. *Drift* is the difference between two versions of a block. It is made of changed facts and
of *edits* to the rules. Any edit but an added line is a *withdrawal*: a line was replaced, removed,
or given another *value*.
"""
