import pytest

from deepwarm.reading.facts import outline
from deepwarm.reading.timestamps import without_time_of_day


@pytest.mark.parametrize(
    "line",
    [
        "Current date and time is: 2026-08-08 14:03:11",
        "CURRENT DATE/TIME IS: 8/8/2026, 2:03:11 PM (Europe/Berlin, UTC+2:00)",
        "Today is: Saturday, August 8th, 2026",
        "today is Saturday",
        "Date: 08.08.2026",
        "  time: 14:03",
        "Time: 2:03 pm PDT",
        "- Current date: 2026-08-08",
        "**Date:** 8 August 2026",
        "Date: Sat Aug  8 14:03:11 UTC 2026",
        "Date: Sat, 08 Aug 2026 14:03:11 +0000",
        "  Today's date: Sat Aug 08 2026",
        "Today's date is Saturday, August 8, 2026.",
        "The current date is 2026/08/08.",
        "Current date and time: Saturday, August 8, 2026 at 02:03:11 PM GMT+2",
        "Current time in ISO 8601 UTC format: 2026-08-08T14:03:11.512Z",
        "Current time: Sat Aug 08 2026 14:03:11 GMT+0200 (Central European Summer Time)",
        "<current_date>2026-08-08</current_date>",
        "当前时间：2026年8月8日 14:03",
        "当前时间：2026年8月8日 14时03分",
        "The date is 2026-08-08.",
        "It is Saturday, August 8, 2026.",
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
    ("earlier", "later", "same_day"),
    [
        ("2026-08-08T09:00:01.5+02:00", "2026-08-08T21:30:44.25+02:00", True),
        ("Aug 8, 2026 at 9:00 AM", "Aug 8, 2026 at 11:59 PM", True),
        ("2026-08-08 23:59", "2026-08-09 00:01", False),
    ],
)
def test_the_time_of_day_is_told_apart_from_the_date(earlier, later, same_day):
    assert (without_time_of_day(earlier) == without_time_of_day(later)) is same_day
