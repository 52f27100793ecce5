import pytest

from tests.harness import Agent


@pytest.mark.parametrize(
    ("error", "hint"),
    [
        ("Error: path must not be empty", "path was empty"),
        ("ENOENT: no such file or directory, open ''", "path was empty"),
        ("EACCES: permission denied, open '/etc/shadow'", "denied again"),
        ("Error: old_string was not found in app.py", "Read the file again"),
        ("Offset 900 is beyond end of file (20 lines total)", "ends before that offset"),
    ],
)
def test_a_common_error_keeps_its_text_and_gains_one_line(dialect, error, hint):
    text = Agent(dialect).work(error).messages[-1].text
    original, added = text.split("\n\n")
    assert original == error
    assert hint in added


def test_output_that_mentions_an_error_gains_nothing():
    assert not Agent().work("Handle the case of permission denied here.").rewritten


def test_hints_can_be_switched_off():
    assert not Agent(rewrites={"error_hints": False}).work("Permission denied").rewritten
