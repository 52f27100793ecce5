"""Replaces a conversation's older turns with a summary, but only when that pays.

The agent's *todo list* says how much work is left. When a *step* of it is completed, the *gate*
weighs the hits that a shorter prompt would save against the miss that it costs. A *proposal* is its
decision, with the span of turns that the summary is to stand for.
"""
