import pytest


def commit(name):
    return f"touch {name}; git add .; git commit -qm 'Add {name}';"


def reviewed_files(project):
    """What the first prompt's diff command shows, while the work is still as it was."""
    command = next(x for x in project.prompts[0].split("\n") if x.startswith("git diff"))
    return project.sh(f"{command} --name-only").split()


def test_uncommitted_changes_become_the_first_commit(project):
    project.sh(f"git switch -qc work; {commit('old')} echo two > a; touch new")

    ended = project.review()

    assert ended.outcome == (0, "unchanged", True) and project.is_tidy()
    assert ended.said.index("uncommitted: new") < ended.said.index("pass 1")
    assert reviewed_files(project) == ["a", "new"]
    assert project.subjects("work") == ["Written by Flash", "Add old", "Start"]


def test_else_the_commits_since_the_upstream_branch_are_reviewed(project):
    project.sh(f"git switch -qc up; {commit('old')} git switch -qt -c work up")
    project.sh(f"{commit('new')} git branch copy")

    ended = project.review()

    assert ended.status == 0 and "Add new" in ended.said and "Add old" not in ended.said
    assert reviewed_files(project) == ["new"]


def test_else_those_that_no_other_branch_has_without_what_was_merged_in(project):
    project.sh(f"git switch -qc work; {commit('b')} git switch -q main; {commit('theirs')}")
    project.sh(f"git switch -q work; git merge -q --no-edit main; {commit('c')}")
    project.passes("echo fixed > c")

    assert project.review().outcome == (0, "unchanged", True)
    assert reviewed_files(project) == ["b", "c"]
    assert project.sh("git show work:c") == "fixed"


@pytest.mark.parametrize(
    "before",
    [
        "",
        f"{commit('b')} git switch -qc work",
        f'{commit("b")} git remote add -f origin "$PWD"; git branch -u origin/main',
        "rm -rf .git a; git init -q",
    ],
)
def test_with_no_work_it_says_so(project, before):
    project.sh(before)

    ended = project.review()

    assert ended.status == 2 and "nothing to review" in ended.said and not project.prompts
