"""Opt-in aids, which offer the model tools that the agent doesn't have.

A *vocabulary* names an agent's own tools for files and the shell. The *translator* turns the
model's call to an offered tool into a *native* call, which the agent carries out. The model's call
is kept as the *original*, and goes upstream in the native one's place from then on.

*Hashlines* offers `edit_lines`. *Bootstrap* gives a conversation's first request the *persona* and
the two tools of a *profile*. An aid that can't work with an agent is *dormant*.
"""
