"""The ledger's figures, as people and programs read them.

A *report* is the body of `/stats`. `stats.py` makes one from a selection, with the *rows* of
`rows.py` and the *bill* of `bill.py`, in the shapes of `schema.py`. `sentences.py` puts a report
into words for a terminal. A *group* is a row of `deepwarm report`, such as a day or a project.
"""
