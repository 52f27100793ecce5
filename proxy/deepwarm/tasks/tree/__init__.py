"""The user's work tree, as git sees it.

`git.py` runs git, and `repository.py` asks it questions. `snapshots.py` records the tree.
`readable_files.py` says which files a model may be shown, and leaves out the `secret_files.py`.
"""
