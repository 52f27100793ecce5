"""The loop guard, which works from the history in the request.

A *batch* is the calls of one assistant message, with their results. It *failed* if each of them
did. A *loop* is a run of failed batches, or of identical rounds of batches, with no word from a
person in between.
"""
