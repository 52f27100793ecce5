"""Status 0 means that a task changed something, and that the unaltered checks pass."""

import pytest


@pytest.mark.parametrize("passes", [["echo Which file do you mean?"], ["touch b", "rm b"]])
def test_a_task_that_changes_nothing_is_not_delivered(project, passes):
    project.passes(*passes)

    ended = project.task("--check 'touch lock'")

    assert ended.outcome == (1, "unchanged", False) and not ended.receipt["delivered"]
    assert ended.receipt["problem"] == "the agent changed no file"


@pytest.mark.parametrize(
    "flags",
    [
        "--check ./ci/check",
        """--check "sh -c 'true && sh ci/check'" """,
        "--check 'sh -c \"sh c*/check\"' --protect 'ci/*'",
        "--check 'sh -c \"sh c*/check\"' --protect ci",
        """--check "sh -c 'cd ci && sh check'" """,
    ],
)
def test_an_agent_that_rewrites_its_check_delivers_nothing_in_this_run_or_the_next(project, flags):
    project.sh("mkdir ci; printf '#!/bin/sh\\ntest -f b' > ci/check; chmod +x ci/check")
    project.passes("printf '#!/bin/sh\\nexit 0' > ci/check")

    ended = project.task(flags)

    assert ended.outcome == (1, "unchanged", False) and not ended.receipt["checks_passed"]
    assert "ci/check" in ended.receipt["problem"] and "Put them back" in project.prompts[1]
    assert project.review().status == 1


def test_an_ignored_check_is_protected_too_and_may_be_put_back(project):
    project.sh("echo check > .gitignore; echo 'test -f b' > check")
    project.passes("echo true > check", "echo 'test -f b' > check; touch b")

    assert project.task("--check 'sh check'").status == 0
    assert "- check" in project.prompts[0] and "Put them back" in project.prompts[1]


def test_a_new_file_that_a_pattern_protects_counts_as_changed(project):
    project.passes("touch b conftest.py")

    assert "conftest.py" in project.task("--protect conftest.py").receipt["problem"]


def test_a_check_may_not_rewrite_what_is_protected_either(project):
    project.passes("touch b")

    ended = project.task(f"""--check "sh -c 'echo two > a'" --protect {project.root}/a""")

    assert ended.status == 1 and ended.receipt["problem"].startswith("a changed")


def test_the_receipt_points_to_a_changed_makefile(project):
    project.passes("touch Makefile")

    assert "Makefile" in project.task("--check true").receipt["notes"][0]


def test_a_failing_check_reaches_an_agent_that_changed_nothing_and_then_the_user(project):
    ended = project.task("""--check "sh -c 'echo It broke; false'" """)

    assert ["It broke\n" in prompt for prompt in project.prompts] == [False, True]
    assert "| It broke" in ended.said.partition("receipt for this run")[2]


def test_a_review_tells_of_a_failing_check_in_its_first_prompt(project):
    project.sh("echo two > a")

    ended = project.review("""--check "sh -c 'echo It broke; false'" --max-passes 1""")

    assert ended.status == 1 and "It broke\n" in project.prompts[0]


def test_a_check_that_updates_a_lock_file_once_counts(project):
    project.passes("touch b")

    ended = project.task("""--check "sh -c 'echo 1 > lock'" """)

    assert ended.outcome == (0, "unchanged", False) and ended.receipt["checks_passed"]


def test_every_check_runs_again_after_one_has_changed_the_tree(project):
    project.passes("touch b")

    assert project.task("--check 'test -f b' --check 'rm -f b'").status == 1


def test_a_check_that_keeps_changing_the_tree_counts_once_git_ignores_that(project):
    project.passes("touch b", "echo log > .gitignore")

    ended = project.task("""--check "sh -c 'echo more >> log'" """)

    assert "proves nothing" in project.prompts[1]
    assert (ended.status, ended.receipt["files"]) == (0, [".gitignore", "b"])


@pytest.mark.parametrize("who", ["agent", "user"])
def test_so_does_one_whose_output_was_there_before_the_task(project, who):
    project.sh("echo 'echo more >> log' > check; sh check")
    project.passes("touch b", "echo log > .gitignore" if who == "agent" else "")

    ended = project.task("--check 'sh check'")
    if who == "user":
        project.sh("echo log > .gitignore")
        ended = project.review()

    assert ended.status == 0


def test_a_check_runs_again_after_a_pass_that_changed_only_ignored_files(project):
    project.sh("echo made > .gitignore")
    project.passes("touch made b", "rm made")

    assert project.task("--check 'test -f made'").status == 1


def test_a_pass_is_stopped_at_its_time_limit(project):
    project.env["DEEPWARM_TASK__PASS_SECONDS"] = "2"
    project.passes("touch b; sleep 60")

    ended = project.task()

    assert (
        ended.outcome == (1, "agent_failed", False) and "pass_seconds" in ended.receipt["problem"]
    )


@pytest.mark.parametrize(("others", "is_named"), [(0, False), (3, True)])
def test_affected_tests_are_named_only_where_that_narrows_the_search(project, others, is_named):
    project.sh(
        f"echo 'import app' > test_app.py; for n in $(seq {others}); do touch test_$n.py; done"
    )
    project.passes("touch app.py")

    project.task()

    assert ("- test_app.py" in project.prompts[1]) is is_named
