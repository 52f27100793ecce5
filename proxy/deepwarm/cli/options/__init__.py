"""How a command gets its settings.

`flags.py` has the flags that commands share. `sources.py` reads three *layers*, which are a file,
the environment and the flags, and merges them. `config.py` checks the result.
"""
