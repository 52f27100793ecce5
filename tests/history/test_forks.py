"""Two people go on from one cloned chat. Each gets only the context of their own branch."""

from tests.features.test_regroup_retry import Regrouper
from tests.harness import LONG, PATH, SYSTEM, calls, says, user, well_under_way

RULES = "".join(f"\nRule {number} is to be kept." for number in range(50))


def prompt(file, customer="17"):
    return f"{SYSTEM}{RULES}\nCustomer id: {customer}\nGit status:\n?? {file}"


def test_a_siblings_facts_are_not_held_once_its_break_has_made_the_slots_anew(dialect):
    bob = well_under_way(dialect, prompt("shared.py"))
    bob.work()
    ann = bob.fork()
    bob.system, ann.system = prompt("private.py"), prompt("ann.py")
    for number in range(40):  # So many breaks push the step that Ann continues out of memory.
        bob.tools = ann.tools = {"read": PATH, f"tool_{number}": PATH}
        bob.ask()
    assert "private.py" not in ann.ask("Now it is Ann.").prompt


def test_a_siblings_note_is_not_kept_when_the_same_result_is_sent(dialect):
    bob = well_under_way(dialect, prompt("shared.py"))
    bob.ask("Read on.", calls())
    ann = bob.fork()
    bob.system, ann.system = prompt("private.py"), prompt("ann.py")
    assert "private.py" in bob.give("The same text.").prompt
    sent = ann.give("The same text.")
    assert ("private.py" in sent.prompt, "ann.py" in sent.prompt, sent.broke) == (False, True, None)


def test_a_sibling_that_sent_the_same_result_is_not_taken_for_the_parent(dialect):
    ann = well_under_way(dialect, prompt("a.py"))
    before = ann.ask("Read on.", calls())
    bob = ann.fork()
    bob.system = prompt("a.py", customer="18")
    bob.give("The same text.")
    ann.system = "Use tabs.\n" + ann.system
    assert ann.give("The same text.").extends(before)


def test_a_request_for_a_summary_does_not_take_its_parents_place(dialect):
    ann = well_under_way(dialect, prompt("a.py"))
    before, aside, bob = ann.last, ann.fork(), ann.fork()
    aside.tools = {}
    aside.ask("Summarise this conversation.")
    bob.system = prompt("a.py", customer="18")
    bob.ask()
    ann.system = prompt("b.py")
    assert ann.ask().extends(before)


def test_a_retry_of_regrouped_turns_has_the_same_bytes_whatever_was_noted(dialect):
    agent = Regrouper(dialect, prompt("a.py"))
    agent.ask("Look around.", calls())
    agent.give(LONG, calls())
    agent.give("b.py", says())
    for minute in range(10, 16):  # An unknown clock moves to each new question, and starts to tick.
        agent.history[:] = [m.but(text=m.text.partition("\nGesendet")[0]) for m in agent.history]
        first = agent.ask(f"Go on.\nGesendet am 25.12.2026, 11:{minute} Uhr", calls())
        agent.history.pop()
        again = agent.send(first.reply)
        assert ("regroup_turns" in again.actions, again.raw) == (True, first.raw)
        agent.give(LONG, says())
    assert "hold_state" in first.actions


def test_a_siblings_note_is_not_kept_when_the_question_after_it_is_edited(dialect):
    bob = well_under_way(dialect, prompt("shared.py"))
    ann = bob.fork()
    ann.ask("Ann's question.")
    bob.system = prompt("private.py")
    bob.ask("Bob's question.")
    ann.history[-2] = user("Ann's other question.")
    assert "private.py" not in ann.ask().prompt


def test_a_siblings_facts_are_not_held_once_they_have_gone_back_to_the_shared_ones(dialect):
    bob = well_under_way(dialect, prompt("shared.py"))
    ann = bob.fork()
    bob.system, bob.tools, ann.tools = prompt("private.py"), {"read": PATH}, {"read": PATH}
    bob.ask()
    bob.system = ann.system
    bob.ask()
    assert "private.py" not in ann.ask("Now it is Ann.").prompt
