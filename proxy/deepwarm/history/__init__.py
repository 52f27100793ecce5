"""Which conversation a request continues, and what has been sent in it.

A *conversation* is a tree, since retries, side requests and sub-agents fork it. A *branch* is its
state after one request: a list of *slots*, each pairing a message as the client first said it with
what went upstream in its place. A *match* lines a new request up against a branch.
"""
