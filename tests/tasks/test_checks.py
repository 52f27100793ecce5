import os
import shlex
import sys
from pathlib import Path

import msgspec
import psutil
import pytest

from deepwarm.settings import CheckRunner, SetupError, Task
from deepwarm.tasks import checks
from deepwarm.tasks.affected import Affected
from deepwarm.tasks.checks import Checks, check_command
from deepwarm.tasks.prompts import affected_tests
from deepwarm.tasks.tree.readable_files import walk

PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "{files}")
PRINT_ARGUMENTS = "import sys; print(sys.argv[1:]); sys.exit(1)"


def python(code):
    return shlex.join([sys.executable, "-c", code])


def runner(code, *patterns):
    return CheckRunner(
        patterns=patterns or ("*.py",), command=(sys.executable, "-c", code, "{files}")
    )


def outcomes(checked):
    return [result.outcome for result in checked.results]


class Project:
    def __init__(self, root):
        self.root, self.told, self.seen = root, [], {}
        self.write("app.py", "VALUE = 1")
        self.write("test_app.py", "import app\ndef test_value(): assert app.VALUE == 1")

    def write(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def has_changed(self):
        before, self.seen = self.seen, {p: (self.root / p).read_bytes() for p in walk(self.root)}
        return before != self.seen

    def check(self, *commands, changed=(), folder="", fast=None, **settings):
        fast = "runners" in settings if fast is None else fast
        where = self.root, self.root / folder
        self.checks = Checks(commands, *where, Task(**settings), fast, self.told.append)
        self.has_changed()
        return self.checks.run(changed, self.has_changed)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.mark.parametrize("command", ["", " ", "''", "A=1", "pytest 'open"])
def test_a_command_without_a_program_or_with_an_open_quote_is_refused(command):
    with pytest.raises(SetupError, match="--check"):
        Checks([command], Path(), Path(), Task(), False, print)


@pytest.mark.parametrize("command", ["a && b", "a|b", "a 2>&1", "a; b", "a\nb", "a $(b)", "a `b`"])
def test_a_shell_operator_is_refused_with_the_ways_round_it(command):
    with pytest.raises(SetupError, match="several --check flags, or sh -c"):
        Checks([command], Path(), Path(), Task(), False, print)


def test_fast_checks_need_a_runner():
    with pytest.raises(SetupError, match=r"task\.runners"):
        Checks(["pytest"], Path(), Path(), Task(), True, print)


def test_quoted_operators_are_plain_arguments(project):
    checked = project.check(python(PRINT_ARGUMENTS) + """ '&&' "a | b" c#d""")
    assert "['&&', 'a | b', 'c#d']" in checked.feedback


def test_the_user_is_told_that_a_pattern_is_not_expanded(project):
    checked = project.check(python(PRINT_ARGUMENTS) + " *.py")
    assert "['*.py']" in checked.feedback
    assert "without a shell" in project.told[0]


def test_backslashes_are_kept_on_windows(project, monkeypatch):
    monkeypatch.setattr(check_command, "WINDOWS", True)
    checked = project.check(python(PRINT_ARGUMENTS) + r' tests\unit "C:\My & Files\"')
    assert repr(["tests\\unit", "C:\\My & Files\\"]) in checked.feedback


def test_leading_variables_reach_the_check(project):
    assert project.check("A='b c' " + python("import os; assert os.environ['A'] == 'b c'")).passed


def test_no_commands_pass_and_still_find_the_affected_tests(project):
    checked = project.check(changed=["app.py"])
    assert (checked.passed, checked.summary) == (True, "none")
    assert project.checks.affected.tests == ["test_app.py"]


def test_a_passing_check_leaves_nothing_to_say(project):
    checked = project.check(python("print('fine')"))
    assert (checked.passed, checked.summary, checked.feedback) == (True, "passed", "")


def test_every_check_runs_and_each_failure_is_fed_back(project):
    checked = project.check(python("exit('one' * 2)"), python(""), python("print(6 * 7); exit(5)"))
    assert [result.status for result in checked.results] == [1, 0, 5]
    assert (checked.passed, checked.summary) == (False, "2 failed")
    assert "oneone" in checked.feedback and "\n42\n" in checked.feedback


def test_a_program_that_cannot_be_started_is_a_failed_check(project):
    project.write("no-interpreter", "#!/nowhere")
    (project.root / "no-interpreter").chmod(0o755)
    checked = project.check("./no-interpreter")
    assert outcomes(checked) == ["failed"]
    assert "could not be started" in checked.feedback


def test_a_check_is_stopped_at_its_time_limit(project):
    checked = project.check(python("import time; time.sleep(60)"), check_seconds=0.2)
    assert (checked.passed, checked.summary) == (False, "timed out")


def test_a_check_that_prints_without_end_is_stopped(project, monkeypatch):
    monkeypatch.setattr(checks, "MAX_OUTPUT_BYTES", 1000)
    checked = project.check(python("while True: print('again')"))
    assert outcomes(checked) == ["failed"]
    assert "printed over" in checked.feedback


def test_an_interruption_ends_the_check_and_passes_through(project):
    if sys.platform == "win32":
        pytest.skip("Windows can't send Ctrl-C to one process")
    code = (
        "import os, pathlib, time; pathlib.Path('pid').write_text(str(os.getpid())); "
        f"time.sleep(0.2); os.kill({os.getpid()}, 2); time.sleep(60)"
    )
    with pytest.raises(KeyboardInterrupt):
        project.check(python(code))
    assert not psutil.pid_exists(int((project.root / "pid").read_text()))


def test_a_check_that_keeps_changing_the_tree_proves_nothing(project):
    checked = project.check(python("open('report', 'a').write('x')"), python(""))
    assert (checked.passed, outcomes(checked)) == (False, ["changed_tree", "passed"])
    assert "proves nothing" in checked.feedback


def test_importing_python_code_does_not_change_the_tree(project, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    assert project.check(python("import app")).passed


def test_feedback_is_short_plain_text_whatever_the_output(project):
    output = r"b'x' * 3_000_000 + b'\n1%\r99%\r\n\xff\0```\x1b[1;31mred\x1b[0m\x1b(B\n'"
    project.write("noisy.py", f"import sys; sys.stdout.buffer.write({output}); sys.exit(1)")
    feedback = project.check(python("import noisy")).feedback
    assert feedback.endswith("x\n99%\n\ufffd```red\n````")
    assert len(feedback) < 1000


def test_checks_run_where_the_user_stands_and_runners_at_the_top(project):
    project.write("docs/here")
    runners = [runner("open('app.py')")]
    checked = project.check(
        python("open('here')"), folder="docs", changed=["app.py"], runners=runners
    )
    assert outcomes(checked) == ["passed", "passed"]


def test_a_failing_runner_skips_the_slow_checks(project):
    project.write("app.py", "VALUE = 2")
    runners = [CheckRunner(patterns=("*.py",), command=PYTEST)]
    checked = project.check(python(""), changed=["app.py"], runners=runners)
    assert (checked.passed, checked.summary) == (False, "fast failed")
    assert outcomes(checked) == ["failed", "skipped"]
    assert "assert 2 == 1" in checked.feedback


def test_a_passing_runner_does_not_stand_in_for_the_checks(project):
    checked = project.check(python("exit(1)"), changed=["app.py"], runners=[runner("")])
    assert (checked.passed, outcomes(checked)) == (False, ["passed", "failed"])


def test_runners_run_only_when_asked_to(project):
    assert project.check(changed=["app.py"], runners=[runner("")], fast=False).results == []


@pytest.mark.parametrize(
    "command",
    [
        PYTEST,
        ("./no-such-runner", "{files}"),
        (sys.executable, "-m", "no_such_runner", "{files}"),
        runner("exit('No test files found, exiting with code 1')").command,
    ],
)
def test_a_runner_that_tests_nothing_does_not_block_the_checks(project, command):
    project.write("test_app.py", "")
    runners = [CheckRunner(patterns=("*.py",), command=command)]
    checked = project.check(python(""), changed=["app.py"], runners=runners)
    assert (checked.passed, outcomes(checked)) == (True, ["skipped", "passed"])


def test_a_runner_gets_its_own_existing_tests_as_paths(project):
    changed = ["-k_test.py", "a b/test_c.py", "d.test.js"]
    for path in changed:
        project.write(path)
    runners = [runner(PRINT_ARGUMENTS, "**/*.py"), runner("exit(1)", "*.rb")]
    checked = project.check(changed=[*changed, "test_deleted.py"], runners=runners)
    assert len(checked.results) == 1
    assert "['./-k_test.py', 'a b/test_c.py']" in checked.feedback


def test_a_very_long_list_of_tests_is_cut_to_fit(project, monkeypatch):
    tests = [f"tests/test_{number:06}.py" for number in range(200_000)]
    monkeypatch.setattr(checks, "find_affected", lambda *_: Affected(tests, "It was capped."))
    checked = project.check(changed=["app.py"], runners=[runner("")])
    assert checked.summary == "fast only"
    assert any("of 200000 tests" in line for line in project.told)
    assert "It was capped." in project.told
    assert len(checked.results[0].command) < 500


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name")
def test_a_name_that_is_not_utf_8_still_fits_the_receipt_and_the_prompt(project):
    name = os.fsdecode(b"test_\xff.py")
    project.write(name)
    checked = project.check(changed=[name], runners=[runner("")])
    assert b'"outcome":"passed"' in msgspec.json.encode(checked.results)
    assert rb"test_\udcff.py" in affected_tests(Affected([name], of=9)).encode()


def test_affected_tests_are_worked_out_again_only_for_other_files(project, monkeypatch):
    searches = []
    monkeypatch.setattr(
        checks, "find_affected", lambda *given: searches.append(given) or Affected()
    )
    made = Checks([], Path(), Path(), Task(), False, print)
    for changed in ("app.py", "app.py", "lib.py"):
        made.run([changed], lambda: False)
    assert len(searches) == 2
