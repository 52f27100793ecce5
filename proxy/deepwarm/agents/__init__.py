"""Points the user's agent at the proxy.

A *recipe* is the data on one known agent: its permanent setting, and how to launch it. The recipes
are in `agents.toml` and `frameworks.toml`, and `recipes.py` explains their keys. A *command* is the
user's command line with the recipe that fits it. `launch.py` makes a *start* of that: the words and
the variables that run the agent once. A few agents also need code, which is in `preparations/`.

A *place* is a variable, or a key in the agent's own files. There deepwarm finds the user's
*choices*, and a recipe's *default* applies only where the user has made none.
"""
