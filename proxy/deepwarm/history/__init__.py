"""Which conversation a request continues, and how it differs from what was sent.

A *step* is one request and its reply. A *conversation* is a tree of steps, since retries, side
requests and sub-agents fork it. A step's *slots* pair each message, as the client first sent it,
with what went upstream in its place. A *match* lines a new request up against its *parent* step,
and a *difference* is one way in which the two disagree.
"""
