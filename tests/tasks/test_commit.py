"""`--commit` makes one ordinary commit of what the agent changed."""

import json

import pytest

from tests.tasks.project import TASK, TOKEN
from tests.tasks.proxied import error, reply


def test_the_net_change_is_one_commit_with_a_message_from_the_diff_and_the_log(project):
    project.passes("echo hi > b; echo draft > c", "rm c; echo two > a")

    ended = project.task("--commit", text=f"{TASK} with Bearer {TOKEN}")

    assert ended.outcome == (0, "unchanged", True) and project.is_tidy()
    assert (project.subjects(), project.files("main")) == (
        ["Written by Flash", "Start"],
        ["a", "b"],
    )
    assert ended.receipt["commit"] == project.sh("git rev-parse HEAD")
    (asked,) = (visit.body.decode() for visit in project.visits)
    assert ("+hi" in asked, "Start" in asked, TASK in asked) == (True, True, False)


def test_what_is_not_only_the_agents_is_left_and_named(project):
    project.sh("echo build > .gitignore; echo one > both; git add .; git commit -qm More")
    project.sh("echo staged > a; git add a; echo mine >> both; echo mine > notes")
    project.passes("touch b build; echo agent >> both; echo PASS=1 > .env")

    ended = project.task("--commit --check 'touch lock'")

    assert ended.outcome == (0, "unchanged", True)
    assert project.sh("git show --format= --name-only") == "b"
    assert project.sh("git status -s") == "M  a\n M both\n?? .env\n?? lock\n?? notes"
    named = [note.rpartition(": ")[2] for note in ended.receipt["notes"]]
    assert named == ["both", ".env", "lock", "build"]


def test_work_that_is_not_delivered_is_not_committed(project):
    project.passes("touch b")

    assert project.task("--commit --check false").outcome == (1, "unchanged", False)
    assert project.sh("git status -s") == "?? b"


def test_hooks_see_the_users_branch_and_may_ask_for_another_message(project):
    project.hook("pre-commit", '[ "$(git branch --show-current)" = main ]')
    project.hook("commit-msg", 'grep -q "^fix:" "$1" || { echo Start with fix:; exit 1; }')
    project.answer = lambda body: (reply("fix: greet" if b"Start with fix" in body else "Greet"),)
    project.passes("touch b")

    assert project.task("--commit").outcome == (0, "unchanged", True)
    assert (project.subjects(), len(project.prompts)) == (["fix: greet", "Start"], 2)


def test_a_hooks_refusal_goes_to_another_pass(project):
    project.hook("pre-commit", "! grep -q TODO b || { echo No TODO, please.; exit 1; }")
    project.passes("echo TODO > b", "", "echo done > b")

    assert project.task("--commit").outcome == (0, "unchanged", True)
    assert "No TODO, please." in project.prompts[2] and project.sh("git show main:b") == "done"


def test_a_hook_that_keeps_refusing_is_never_bypassed(project):
    project.hook("pre-commit", "echo Not today.; exit 1")
    project.passes("touch b")

    ended = project.task("--commit --max-passes 9")

    assert ended.outcome == (1, "unchanged", False) and "Not today." in ended.receipt["problem"]
    assert (project.sh("git status -s"), len(project.prompts)) == ("?? b", 3)


def test_what_a_hook_formats_is_checked_again_and_committed(project):
    project.hook("pre-commit", "grep -q tidy b || { echo tidy > b; exit 1; }")
    project.passes("echo untidy-looking | tr t T > b")

    ended = project.task("""--commit --check "sh -c 'cat b >> $OUTSIDE/checked'" """)

    assert ended.outcome == (0, "unchanged", True) and project.is_tidy()
    assert (project.outside / "checked").read_text().split()[-1] == "tidy"


def test_a_hook_that_breaks_the_work_as_it_commits_it_is_no_delivery(project):
    project.hook("pre-commit", "rm b")
    project.passes("touch b")

    assert project.task("--commit --check 'test -f b'").outcome == (1, "unchanged", True)


def test_a_failure_to_sign_goes_to_the_user_and_costs_no_pass(project):
    project.sh("git config commit.gpgSign true; git config gpg.program false")
    project.passes("touch b")

    ended = project.task("--commit")

    assert ended.outcome == (1, "git_failed", False) and "sign" in ended.receipt["problem"]
    assert (project.sh("git status -s"), len(project.prompts)) == ("?? b", 2)


def test_a_repository_needs_no_commit(folder):
    folder.sh("git init -qb main")
    folder.passes("touch b")

    assert folder.task("--commit").outcome == (0, "unchanged", True) and folder.is_tidy()


def test_a_plain_message_serves_when_flash_fails(project):
    project.answer = lambda _: error(402)
    project.passes("touch b")

    assert project.task("--commit").status == 0
    assert project.subjects() == ["Update b", "Start"]


@pytest.mark.parametrize("flag", ["--commit", "--oracle --max-rounds 1", "--pack"])
def test_no_model_of_ours_is_shown_a_secret_or_a_filtered_file(project, flag):
    project.sh("git config filter.crypt.clean cat; echo 'vault filter=crypt' > .gitattributes")
    project.sh(f"echo {TOKEN} > a; echo greeting hunter2 > vault; echo greeting visible > b")
    project.sh("git add .; git commit -qm Oops")
    project.passes("echo PASS=hunter2 > .env; echo visible > b; echo x > a; echo hunter2 > vault")

    project.task(flag)

    shown = json.dumps([project.prompts[0], *(visit.body.decode() for visit in project.visits)])
    assert ("visible" in shown, "hunter2" in shown, TOKEN in shown) == (True, False, False)


def test_what_a_hook_adds_or_leaves_out_is_named(project):
    project.sh("echo mine > a")
    project.hook("pre-commit", "git add a; echo tidy > b")
    project.passes("touch b")

    notes = project.task("--commit").receipt["notes"]

    assert [note.rpartition(": ")[2] for note in notes] == ["a", "b"]
    assert project.sh("git status -s") == "M b"


def test_a_locked_index_ends_the_run_before_there_is_a_commit(project):
    project.passes("touch b .git/index.lock")

    assert project.task("--commit").outcome == (1, "git_failed", False)
    assert project.subjects() == ["Start"]


def test_after_a_hook_has_refused_the_branch_the_user_can_switch_and_go_on(project):
    project.hook("pre-commit", '[ "$(git branch --show-current)" != main ]')
    project.passes("touch b")
    assert project.task("--commit").status == 1
    project.sh("git switch -qc greeting")

    assert project.review("--commit").outcome == (0, "unchanged", True) and project.is_tidy()


@pytest.mark.parametrize(
    "trick", ["rm .git/hooks/pre-commit", "chmod -x .git/hooks/pre-commit", "rm .husky/pre-commit"]
)
def test_an_agent_cannot_get_past_a_hook_by_removing_it(project, trick):
    project.sh("mkdir .husky; echo false > .husky/pre-commit")
    project.hook("pre-commit", "[ ! -f .husky/pre-commit ] || sh .husky/pre-commit")
    project.passes(f"touch b; {trick}")

    assert project.task("--commit").outcome == (1, "unchanged", False)


def test_the_users_uncommitted_work_stays_so_when_the_agent_moves_it(project):
    project.sh("echo mine >> a; echo private > notes")
    project.passes("mkdir src; mv a notes src; echo new > b")

    ended = project.task("--commit")

    assert project.files("main") == ["a", "b"] and "src/a, src/notes" in ended.receipt["notes"][0]


def test_an_ignored_file_of_an_earlier_run_is_still_named(project):
    project.passes("echo lib > .gitignore; touch lib; exit 1")
    project.task()

    assert project.review("--commit").receipt["notes"] == [
        "Not committed, as git ignores them: lib"
    ]


def test_a_file_that_would_be_left_out_may_still_be_renamed(project):
    project.sh(f"echo {TOKEN} > fixture; git add .; git commit -qm Fixture")
    project.passes("mv fixture sample")

    assert project.task("--commit").status == 0 and project.files("main") == ["a", "sample"]
