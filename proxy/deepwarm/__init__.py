"""deepwarm: what has been sent is sent again unchanged; what has changed is appended.

Start reading at `pipeline.py`.
"""

__version__ = "0.1.0"
