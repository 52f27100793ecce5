import sqlite3
from contextlib import closing

import pytest


def sql(file, statement, *values):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement, values).fetchall()


def rows(file, table):
    return sql(file, f"SELECT count(*) FROM {table}")[0][0]


def same_figures(found, released):
    """Keys may have been added, and amounts may have been added up in another order."""
    if isinstance(released, dict):
        return all(same_figures(found[key], value) for key, value in released.items())
    if isinstance(released, list):
        return len(found) == len(released) and all(map(same_figures, found, released))
    return found == (pytest.approx(released) if isinstance(released, float) else released)
