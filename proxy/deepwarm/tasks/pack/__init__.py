"""The context pack: the files most likely to matter to a task, within a budget of tokens.

An *item* is a whole file, or an *excerpt* of one, with its path, its lines and the file's hash.
The files that the task *names* come first (`words.py`), and then the results of a *search*
(`ranking.py`), cut to size by `excerpts.py`. The *budget* is learned for each *class* of task from
*samples*, one for each delivered task (`learning.py`). `building.py` joins these.
"""

from deepwarm.tasks.pack.building import ContextPack, Kind, build_pack

__all__ = ["ContextPack", "Kind", "build_pack"]
