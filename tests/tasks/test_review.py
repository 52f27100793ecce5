import pytest

from tests.tasks.project import TASK


def commit(name):
    return f"touch {name}; git add .; git commit -qm 'Add {name}';"


def reviewed_files(project, prompt=0):
    command = next(x for x in project.prompts[prompt].split("\n") if x.startswith("git diff"))
    return project.sh(f"{command} --name-only").split()


def test_the_uncommitted_changes_are_reviewed_and_stay_uncommitted(project):
    project.sh(f"git switch -qc work; {commit('old')} echo two > a; touch new")

    ended = project.review()

    assert ended.outcome == (0, "unchanged", False) and reviewed_files(project) == ["a", "new"]
    assert project.sh("git status -s").split() == ["M", "a", "??", "new"]


def test_else_the_commits_that_the_remotes_default_branch_lacks_even_if_pushed(project):
    project.sh(f"git switch -qc dev; {commit('theirs')} git clone -q --bare . $OUTSIDE/remote")
    project.sh('git remote add -f origin "$OUTSIDE/remote"; git remote set-head origin dev')
    project.sh(f"git switch -qc work; {commit('new')} git push -qu origin work")

    assert project.review().status == 0 and reviewed_files(project) == ["new"]


def test_without_a_remote_the_local_main_serves_and_what_was_merged_in_is_left_out(project):
    project.sh(f"git switch -qc work; {commit('b')} git switch -q main; {commit('theirs')}")
    project.sh(f"git switch -q work; git merge -q --no-edit main; {commit('c')}")
    project.passes("echo fixed > c")

    assert project.review("--commit").outcome == (0, "unchanged", True)
    assert reviewed_files(project) == ["b", "c"] and project.sh("git show work:c") == "fixed"


def test_a_base_names_where_the_work_begins_and_going_on_keeps_it(project):
    project.sh(commit("b") + commit("c"))
    project.passes("exit 1")

    ended = project.review("--base HEAD~1")
    project.review()

    assert reviewed_files(project) == reviewed_files(project, 1) == ["c"]
    assert "--base" not in ended.receipt["next_step"]


def test_a_review_whose_agent_discards_the_work_is_not_delivered(project):
    project.sh("echo two > a")
    project.passes("git checkout -q a")

    assert "discarded" in project.review().receipt["problem"]


@pytest.mark.parametrize("then", ["git add .; git commit -qm Mine", "rm b"], ids=["commit", "undo"])
def test_a_task_that_the_user_has_settled_is_not_taken_up_again(project, then):
    project.passes("touch b; exit 1")
    project.task("--check false")
    project.sh(f"{then}; echo two > a")

    assert project.review().status == 0 and TASK not in project.prompts[1]


def test_a_task_that_changed_nothing_does_not_take_over_a_review_of_the_users_own_work(project):
    project.task()
    project.sh("echo two > a")

    assert project.review().status == 0 and reviewed_files(project, 1) == ["a"]


def test_nor_is_one_that_was_undone_in_a_file_with_the_users_own_changes(project):
    project.sh("echo mine > a")
    project.passes("echo agent >> a; exit 1")
    project.sh(project.task().receipt["undo"])

    assert project.review().status == 0 and TASK not in project.prompts[1]


def test_the_same_task_again_keeps_its_checks(project):
    project.passes("touch b")
    project.task("--check false")

    assert project.task().receipt["failed_checks"].keys() == {"false"}


def test_a_file_is_protected_only_while_a_check_names_it(project):
    project.passes("echo two > a")

    assert project.task("--check 'cat a'").status == project.review().status == 1
    assert project.review("--check true").status == 0


def test_a_mistyped_check_can_be_replaced(project):
    project.passes("touch b")
    project.task("--check 'ls --typo'")

    assert project.review("--check ls").status == 0 and TASK in project.prompts[-1]


@pytest.mark.parametrize(
    ("before", "flags", "reason"),
    [
        ("", "", "nothing to review"),
        (f"{commit('b')} git switch -qc work", "", "nothing to review"),
        ("rm -rf .git a; git init -q", "", "nothing to review"),
        ("", "--base nowhere", "names no commit"),
    ],
)
def test_with_no_work_it_says_so(project, before, flags, reason):
    project.sh(before)

    ended = project.review(flags)

    assert ended.status == 2 and reason in ended.said and not project.prompts
