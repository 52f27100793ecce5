import sys

import pytest

from tests.sockets import upstream
from tests.tasks.project import Project
from tests.tasks.proxied import reply


@pytest.fixture
def folder(tmp_path):
    """A project with no repository yet. Its upstream replies with `folder.answer(body)`."""
    if sys.platform == "win32":
        pytest.skip("the scripted agent needs a POSIX shell")
    with upstream(lambda visit: visit.answer(*found.answer(visit.body))) as (url, visits):
        found = Project(tmp_path, url)
        found.visits, found.answer = visits, lambda _: (reply("Written by Flash"),)
        yield found


@pytest.fixture
def project(folder):
    folder.sh("git init -qb main; echo one > a; git add a; git commit -qm Start")
    return folder
