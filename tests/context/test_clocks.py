import pytest

from deepwarm.context.clocks import has_hardly_moved, moves_like_a_clock
from deepwarm.context.drift import Drift, drift
from deepwarm.context.fact_changes import has_only_ticked
from deepwarm.context.fact_kinds import TIME
from deepwarm.context.facts import outline


@pytest.mark.parametrize(
    "line",
    [
        "Current date and time is: 2026-08-08 14:03:11",
        "CURRENT DATE/TIME IS: 8/8/2026, 2:03:11 PM (Europe/Berlin, UTC+2:00)",
        "Today is: Saturday, August 8th, 2026",
        "today is Saturday",
        "- Current date: 2026-08-08",
        "  Today's date: Sat Aug 08 2026",
        "Today's date is Saturday, August 8, 2026.",
        "The current date is 2026/08/08.",
        "Current date and time: Saturday, August 8, 2026 at 02:03:11 PM GMT+2",
        "Current time in ISO 8601 UTC format: 2026-08-08T14:03:11.512Z",
        "Current time: Sat Aug 08 2026 14:03:11 GMT+0200 (Central European Summer Time)",
        "<current_date>2026-08-08</current_date>",
        "当前时间：2026年8月8日 14:03",
        "当前时间：2026年8月8日 14时03分",
        "It is Saturday, August 8, 2026.",
        "今天是星期一",
    ],
)
def test_a_generated_timestamp_is_a_fact(line):
    found = outline(line)
    assert (found.rules, len(found.facts)) == ([], 1)


@pytest.mark.parametrize(
    "line",
    [
        "Date: release-candidate-2",
        "Ship on 2026-08-08.",
        "Date: 2026-08-08 is the deadline",
        "Due date: 2026-08-08",
        "Time: 30 minutes",
        "Time: O(n log n)",
        "Date: YYYY-MM-DD",
        "Date: 1.2.3",
        "Today is a good day to refactor.",
        "Unless today is Friday, deploy.",
        "Deploy provided today is Friday.",
        "Falls today is Friday, warte.",
        "假如今天是星期五，不要部署。",
        "今天是星期五的话，不要部署。",
        "会议时间：今天 15:00",
        "Date: 2026-08-08",
        "It is Friday releases that worry us.",
        "Knowledge cutoff: January 2026",
    ],
)
def test_anything_else_with_a_date_or_a_label_is_a_rule(line):
    found = outline(line)
    assert (found.rules, found.facts) == ([line], [])


def test_the_words_around_a_timestamp_stay_a_rule():
    found = outline("Be kind. Today is 2026-08-08. Answer in French.")
    assert found.rules == ["Be kind. …. Answer in French."]


@pytest.mark.parametrize(
    ("earlier", "later", "can_wait"),
    [
        ("2026-08-08T09:00:01.5+02:00", "2026-08-08T09:04:44.25+02:00", True),
        ("2026-08-08T09:00:01+02:00", "2026-08-08T09:00:01+05:00", False),
        ("Aug 8, 2026 at 12:58 PM", "Aug 8, 2026 at 1:01 PM", True),
        ("Aug 8, 2026 at 9:00 AM", "Aug 8, 2026 at 9:00 PM", False),
        ("上午9点00分", "下午9点00分", False),
        ("14时03分", "14时08分", False),
        ("10:30", "09:00", False),
        ("2026-08-08 23:59", "2026-08-09 00:01", False),
    ],
)
def test_only_a_few_minutes_of_the_same_day_can_wait(earlier, later, can_wait):
    assert has_hardly_moved(earlier, later) is can_wait


@pytest.mark.parametrize(
    ("earlier", "later", "hours", "is_a_clock"),
    [
        ("2. Date: 12/25/2026", "2. Date: 12/26/2026", 0, True),
        ("Date: 31.12.2026", "Date: 01.01.2027", 0, True),
        ("**Date:** 8 August 2026", "**Date:** 11 August 2026", 70, True),
        ("Date: Sat Aug  8 23:59:11 UTC 2026", "Date: Sun Aug  9 00:00:30 UTC 2026", 0, True),
        ("OS: linux | Date: 2026-08-08 | zsh", "OS: linux | Date: 2026-08-09 | zsh", 0, True),
        ("日期：2026年8月8日", "日期：2026年8月9日", 0, True),
        ("  time: 14:03", "  time: 16:33", 2.5, True),
        ("Time: 14:00", "Time: 16:30", 0, False),
        ("Date: 2026-05-01", "Date: 2026-06-01", 0, False),
        ("The date is 2026-05-02.", "The date is 2026-05-01.", 0, False),
        ("Due date: 2026-05-01", "Due date: 2026-05-02", 0, False),
        ("Plan: free | Date: 2026-08-08", "Plan: none | Date: 2026-08-09", 0, False),
    ],
)
def test_a_bare_label_is_a_clock_only_if_it_moves_like_one(earlier, later, hours, is_a_clock):
    assert moves_like_a_clock(earlier, later, hours * 3600) is is_a_clock


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Be brief.\nCurrent time: 10:00", "Be brief.\nCurrent time: 10:04"),
        ("Be brief. It is now 09:59:58. Use tabs.", "Be brief. It is now 10:00:03. Use tabs."),
        ("当前时间：2026年8月8日 14时03分\n请简短。", "当前时间：2026年8月8日 14时05分\n请简短。"),
        ("# Current time\n10:00\n\n# Rules", "# Current time\n10:01\n\n# Rules"),
    ],
)
def test_the_quick_test_for_a_tick_agrees_with_reading_the_whole_block(old, new):
    assert has_only_ticked(outline(old), new)
    assert drift([old], [new], list) == Drift({TIME}, told=[old])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Current time: 10:00", "Current time: 10:00"),
        ("Current time: 10:00", "Current time: 10:05"),
        ("Current time: 2026-03-01 23:59", "Current time: 2026-03-02 00:00"),
        ("Current time: 10:00 UTC+1", "Current time: 10:01 UTC+2"),
        ("Current time: 10:00\nLimit: 5", "Current time: 10:01\nLimit: 9"),
        ("Limit: 5\nCurrent time: 10:00", "Limit: 9\nCurrent time: 10:01"),
        ("Stop at 10:00.\nCurrent time: 10:00", "Stop at 10:01.\nCurrent time: 10:00"),
        ("Stop if it is now 10:00; it is now 10:00", "Stop if it is now 10:01; it is now 10:00"),
    ],
)
def test_any_other_change_is_more_than_a_tick(old, new):
    assert not has_only_ticked(outline(old), new)
