"""The tools of the programs here. Each program takes its model from `recipe`, which holds the
recipe's text, and has one turn for each of its arguments.
"""

from pathlib import Path


def read_file(path: str) -> str:
    """Read a text file.

    Args:
        path: Where the file is.
    """
    return Path(path).read_text()


def try_to_read(path: str) -> str:
    """Read a text file, or say why it can't be read."""
    # Some frameworks end the run when a tool raises, so their tools have to return the error.
    try:
        return read_file(path)
    except OSError as error:
        return f"Error: {error}"
