import os
import signal

import psutil
import pytest

from tests.sockets import eventually
from tests.tasks.project import PAUSE, SCRATCH, Ended


def main_gets(name, text="theirs"):
    """A snippet in which someone else commits to main."""
    other = '"$OUTSIDE/other"'
    commit = f"cd {other}; echo {text} > {name}; git add .; git commit -qnm Theirs"
    return f"git worktree add -q {other} main; ({commit}); git worktree remove {other}"


@pytest.mark.parametrize("second_pass", ["", "touch c"])
def test_a_conflict_leaves_both_branches_whole_until_a_person_resolves_it(project, second_pass):
    project.passes(f"echo ours > a; {main_gets('a')}", second_pass)

    ended = project.task()

    assert ended.outcome == (1, "unchanged", False) and "conflicts" in ended.receipt["problem"]
    assert project.sh(f"git show main:a {SCRATCH}:a").split() == ["theirs", "ours"]
    assert project.is_tidy() and project.subjects() == ["Theirs", "Start"]

    project.sh("git merge main || { echo both > a; git commit -qam Resolve; }")
    assert project.review().outcome == (0, "unchanged", True)
    assert (project.branch, project.sh("cat a")) == ("main", "both")


def test_one_commit_is_rebased_onto_a_branch_that_moved(project):
    project.passes(f"{main_gets('t')}; touch b; git add b; git commit -qm Mine --author 'A <a@b>'")

    assert project.task().outcome == (0, "unchanged", True)
    assert project.sh("git log --format=%s,%an").split() == [
        "Mine,A",
        "Theirs,Tester",
        "Start,Tester",
    ]
    assert project.files("main") == ["a", "b", "t"] and project.is_tidy()


def test_the_checks_must_pass_together_with_what_the_branch_gained(project):
    project.passes(f"touch b; {main_gets('t')}", "touch c")

    ended = project.task("--check 'test ! -f t'")

    assert ended.outcome == (1, "unchanged", False) and not ended.receipt["checks_passed"]
    assert (project.files("main"), project.files(SCRATCH)) == (["a", "t"], ["a", "b", "c", "t"])


def test_an_ignored_file_is_not_overwritten_by_what_the_branch_gained(project):
    project.sh("echo precious > local")
    project.sh("echo local > .git/info/exclude")
    project.passes("touch b; " + main_gets("local").replace("git add .", "git add -f ."))

    assert project.task().status == 1
    assert project.sh("cat local") == "precious"


def test_a_file_that_the_agent_stops_tracking_stays_on_disk(project):
    project.passes("git rm -q --cached a; echo a > .gitignore", "touch b")

    assert project.task().status == 0
    assert (project.files("main"), project.sh("cat a")) == ([".gitignore", "b"], "one")


@pytest.mark.parametrize(
    ("meanwhile", "reason"),
    [
        ("git branch -f main main~", "rewritten"),
        ("git branch -D main", "deleted"),
        ('git worktree add -q "$OUTSIDE/other" main', "checked out"),
    ],
)
def test_a_branch_that_the_user_took_elsewhere_is_left_alone(project, meanwhile, reason):
    project.sh("git commit -q --allow-empty -m Regretted")
    project.passes(f"touch b; {meanwhile}")

    ended = project.task()

    assert ended.status == 1 and reason in ended.receipt["problem"]
    assert project.sh("git branch --contains HEAD --format='%(refname:short)'") == SCRATCH


def test_a_detached_head_gets_the_work_and_a_branch_keeps_it(project):
    project.sh("git switch -q --detach")
    project.passes("touch b", "touch c")

    assert project.task().outcome == (0, "unchanged", True)
    assert project.branch == "" and project.files("main") == ["a"]
    assert project.files("HEAD") == project.files(SCRATCH) == ["a", "b", "c"]


@pytest.mark.parametrize("passes", [(), ("touch b",), ("touch b", "touch c")])
def test_a_repository_needs_no_commit(folder, passes):
    folder.sh("git init -qb main")
    folder.passes(*passes)

    assert folder.task().outcome == (0, "unchanged", bool(passes))
    assert folder.branch == "main" and folder.branches == ["main"][: len(passes)]
    assert len(folder.sh("git ls-files").split()) == len(passes) and not folder.sh("git status -s")


def test_a_linked_work_tree_has_its_own_run_also_from_a_subfolder(project):
    project.sh("git worktree add -qb side ../linked; mkdir ../linked/deep")
    project.passes(PAUSE, "touch b")

    with project.paused_task():
        assert "another task" in project.review().said
        project.root = project.root.with_name("linked") / "deep"
        ended = project.task("--check 'test -f b'")

    assert ended.outcome == (0, "unchanged", True) and ended.receipt["branch"] == f"{SCRATCH}-2"
    assert project.files("--full-tree side") == ["a", "deep/b"]


@pytest.fixture
def with_submodule(project):
    project.sh(
        'git clone -q . "$OUTSIDE/lib"; '
        'git -c protocol.file.allow=always submodule -q add "$OUTSIDE/lib"; git commit -qm Lib'
    )
    return project


def test_changes_in_a_submodule_stay_where_they_are(with_submodule):
    project = with_submodule
    project.passes("echo edited > lib/a")

    ended = project.task()

    assert ended.outcome == (1, "unchanged", False) and "submodule" in project.prompts[1]
    assert ended.receipt["passes"][0]["files_changed"] == ["lib"]
    assert project.sh("cat lib/a") == "edited"


def test_a_commit_in_a_submodule_is_delivered(with_submodule):
    project = with_submodule
    project.passes("echo edited > lib/a", "git -C lib commit -qam Edit")

    assert project.task().outcome == (0, "unchanged", True)
    assert project.sh("git rev-parse main:lib") == project.sh("git -C lib rev-parse HEAD")


def test_a_submodule_that_main_moved_is_not_delivered_unchecked(with_submodule):
    project = with_submodule
    project.sh("git -C lib commit -q --allow-empty -m Newer; git commit -qam Bump")
    project.sh("git branch bumped; git reset -q --hard HEAD~; git submodule -q update")
    project.passes("touch b; git branch -f main bumped")

    ended = project.task()

    assert ended.status == 1 and "git submodule update" in ended.receipt["problem"]
    assert project.is_tidy()


def test_a_hooks_refusal_goes_to_the_next_pass(project):
    project.hook("pre-commit", "! grep -q TODO b || { echo No TODO, please; exit 1; }")
    project.passes("echo TODO > b", "echo done > b")

    assert project.task().outcome == (0, "unchanged", True)
    assert ["No TODO, please" in prompt for prompt in project.prompts] == [False, True, False]


@pytest.mark.parametrize("hook", ["pre-commit", "commit-msg", "pre-merge-commit"])
def test_a_hook_that_keeps_refusing_is_never_bypassed(project, hook):
    project.hook(hook, "exit 1")
    project.passes("echo mine > b", "touch c")

    assert project.task().outcome == (1, "unchanged", False)
    assert (project.subjects(), project.sh("cat b")) == (["Start"], "mine")
    assert len(project.subjects(SCRATCH)) == (3 if hook == "pre-merge-commit" else 1)


def test_without_a_user_name_the_commits_get_a_stand_in(project):
    project.gitconfig.write_text("[user]\nuseConfigOnly = true\nemail = me@localhost\n")
    project.passes("touch b", "touch c")

    ended = project.task()

    assert ended.status == 0 and "user.name" in ended.said
    assert project.sh("git log -1 --format='%an %ae'") == "deepwarm me@localhost"


@pytest.mark.parametrize(
    "snippet",
    [
        "touch b c; git add b; git commit -qm Mine",
        "git switch -qc mine; touch b c; git add b; git commit -qm Mine",
        "git switch -q --detach; touch b c; git add b; git commit -qm Mine",
        "git switch -q main; touch b c",
        f"git switch -qc mine; git branch -D {SCRATCH}; touch b c",
    ],
)
def test_an_agent_may_commit_or_switch_by_itself(project, snippet):
    project.passes("touch first", snippet)

    assert project.task().outcome == (0, "unchanged", True)
    assert project.files("main") == ["a", "b", "c", "first"]
    assert project.branch == "main" and project.is_tidy()


def test_another_branchs_commits_are_not_delivered_because_the_agent_went_there(project):
    project.sh("git switch -qc wip; touch wip; git add .; git commit -qm WIP; git switch -q main")
    project.passes("git switch -q wip; touch b")

    assert project.task().status == 0
    assert (project.files("main"), project.files("wip")) == (["a", "b"], ["a", "wip"])


def test_work_that_the_agent_did_elsewhere_is_left_as_it_is(project):
    project.passes("touch b", "git switch -qc mine main; touch c d; git add c; git commit -qm Mine")

    assert project.task().outcome == (1, "agent_failed", False)
    assert (project.files(SCRATCH), project.files("mine")) == (["a", "b"], ["a", "c"])
    assert project.files("main") == ["a"] and project.sh("git status -s") == "?? d"


def backup(project, ended):
    ref = project.sh("git for-each-ref --format='%(refname)' refs/deepwarm")
    assert any(ref in note for note in ended.receipt["notes"])
    return ref


def test_the_users_changes_outlive_an_agent_that_resets_them_away(project):
    project.sh("echo precious > b")
    project.passes("git reset -q --hard HEAD~")

    assert "rewrote" in project.review().said
    assert project.sh("git show main^2~:b") == "precious"


def test_they_do_so_even_if_a_hook_refused_their_commit(project):
    project.sh("echo precious | tee a > b")
    project.hook("pre-commit", "exit 1")
    project.passes("git reset -q --hard; git clean -qfd")

    ended = project.review()

    ref = backup(project, ended)
    assert ended.status == 1 and project.sh(f"git show {ref}:a {ref}:b").split() == ["precious"] * 2


def test_what_was_only_staged_is_backed_up(project):
    project.sh("echo staged > a; git add a; echo later > a")

    ref = backup(project, project.review())

    assert project.sh(f"git show {ref}~:a main:a").split() == ["staged", "later"]


def test_an_agent_that_amends_the_users_commit_has_its_change_put_on_top(project):
    project.passes("touch b; git add b; git commit -q --amend -m Amended")

    assert project.task().outcome == (0, "unchanged", True)
    assert (project.subjects(), project.files("main")) == (
        ["Written by Flash", "Start"],
        ["a", "b"],
    )


def test_a_scratch_branch_that_was_renamed_is_the_users_own(project):
    project.passes("touch b; exit 1")
    project.task()
    project.sh("git branch -m mine; touch c")

    assert project.review().status == 0
    assert (project.files("main"), project.files("mine")) == (["a"], ["a", "b", "c"])


def test_files_that_were_ignored_are_not_committed_when_the_agent_drops_the_rule(project):
    project.sh("printf 'local\\ndata/\\n' > .gitignore; git add .; git commit -qm Ignore")
    project.sh("mkdir data; touch local data/db")
    project.passes(
        "echo build > .gitignore", "git checkout -q .gitignore; echo build >> .gitignore"
    )

    assert project.task().outcome == (0, "unchanged", True)
    assert "data/db, local" in project.prompts[1]
    assert set(project.sh("git log --name-only --format=").split()) == {".gitignore", "a"}


@pytest.mark.parametrize("commit", ["", "git add .; git commit -qm Scaffold"])
def test_a_repository_that_the_agent_made_is_not_delivered_as_an_empty_link(project, commit):
    project.passes(f"mkdir app; cd app; git init -q; touch b; {commit}", "rm -rf app/.git")

    assert project.task().outcome == (0, "unchanged", True)
    assert "another repository" in project.prompts[1] and project.files("main") == ["a", "app/b"]


def test_a_sparse_checkout_keeps_the_files_that_it_leaves_out(project):
    project.sh("mkdir in out; touch in/x out/x; git add .; git commit -qm More")
    project.sh("git sparse-checkout set in")
    project.passes("mkdir new; touch new/x")

    assert project.task().status == 0
    assert project.files("main") == ["a", "in/x", "new/x", "out/x"]


def test_a_hook_that_formats_gets_its_second_try(project):
    project.hook("pre-commit", "grep -q tidy b || { echo tidy > b; exit 1; }")
    project.passes("touch b")

    assert project.task("--max-passes 1").status == 0
    assert project.sh("git show main:b") == "tidy"


def test_the_receipt_tells_of_a_stash_and_of_the_agents_commit_to_main(project):
    on_main = f"git switch -q main; git branch -qD {SCRATCH}; git commit -q --allow-empty -m Mine"
    project.passes("touch b", f"touch c; git stash -qu; {on_main}")

    notes = " ".join(project.task().receipt["notes"])

    assert "stashed" in notes and "committed to main" in notes
    assert project.files(SCRATCH) == ["a", "b"]


def test_the_agents_own_conflict_is_not_committed(project):
    project.passes(f"{main_gets('a')}; echo ours > a; git commit -qam Ours; git merge main; true")

    ended = project.task()

    assert ended.outcome == (1, "agent_failed", False) and "abort" in ended.receipt["next_step"]
    assert project.sh(f"git show {SCRATCH}:a") == "ours"


def test_odd_names_of_files_and_branches_work(project):
    names = ["--force", "a b", "line\nbreak", "*", ":(top)x", '"é"', os.fsdecode(b"\xff"), "HEAD"]
    project.sh("git branch deepwarm; git tag main; git switch -qc 'é/$x'")
    for name in names:
        (project.outside / "odd").mkdir(exist_ok=True)
        (project.outside / "odd" / name).write_text("text")
    project.passes('cp -R "$OUTSIDE/odd/." .', "touch b")

    ended = project.task("--pack", text="...")

    assert ended.outcome == (0, "unchanged", True) and project.branch == "é/$x"
    assert ended.receipt["passes"][0]["files_changed"] == sorted(names) and project.is_tidy()


@pytest.mark.parametrize(
    ("stage", "number"),
    [
        *(
            (s, signal.SIGINT)
            for s in ("agent", "pre-commit", "check", "pre-merge-commit", "last check")
        ),
        ("agent", signal.SIGTERM),
        ("pre-commit", signal.SIGHUP),
    ],
)
def test_ctrl_c_at_any_stage_leaves_the_work_on_the_scratch_branch(project, stage, number):
    once = f'[ -f "$OUTSIDE/paused" ] || {{ {PAUSE}; }}'
    checks = {"check": once, "last check": f"[ ! -f t ] || {{ {PAUSE}; }}"}
    project.hook(stage, once)
    project.passes(f"touch b; {main_gets('t')}; {once if stage == 'agent' else ''}", "touch c")
    (project.outside / "check").write_text(checks.get(stage, ""))

    with project.paused_task(f"--check 'sh {project.outside}/check'") as (process, paused):
        os.killpg(process.pid, number)
        ended = Ended(process)
        eventually(lambda: not is_running(paused))

    assert ended.outcome == (130, "cancelled", False)
    assert project.files("main") == ["a", "t"] and "b" in project.files(SCRATCH)
    assert project.branch == SCRATCH and project.is_tidy()


def is_running(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("second_run", ["task", "review"])
def test_after_kill_9_a_second_run_goes_on_with_the_work(project, second_run):
    project.passes("touch b", f"touch c; {PAUSE}")
    with project.paused_task() as (process, agent):
        process.kill()
        eventually(lambda: not is_running(agent))

    other = project.task(text="Something else")
    assert other.status == 2 and "did not finish" in other.said
    assert getattr(project, second_run)().outcome == (0, "unchanged", True)
    assert (project.files("main"), project.branches) == (["a", "b", "c"], ["main"])
