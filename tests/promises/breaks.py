"""When a prompt need not begin with the one before it. Every other request has to append."""

from tests.harness import NOTE
from tests.promises.checks import SUMMARY
from tests.promises.habits import EMPTIES_EARLIER_TURNS
from tests.promises.pieces import FORGED_NOTE, tokens


def reason_for_a_break(client, prompt, broke, fell_back):
    visits = client.oracle.visits
    if len(visits) < 2 or not (before := visits[-2].prompt):
        return "there is no proven parent"
    if client.may_break or client.wants_summary:
        return "the tools or the history changed"
    if not client.oracle.has_to_be_held():
        return "text was withdrawn, or a break is cheap"
    if client.oracle.returns(prompt):
        return "it returns to an earlier prompt"
    if client.agent.floating and _may_float_in_vain(client):
        return "a text has yet to show that it floats"
    needs_a_note = client.has_changed or NOTE in before.replace(FORGED_NOTE, "")
    if client.has_the_tag and (needs_a_note or client.agent.floating or client.stamp):
        return "the client's text has the note's tag"
    if fell_back:
        return "deepwarm fell back to the client's request"
    if client.busy and _switches(before) != _switches(prompt):
        return "an opt-in made a switch"
    has_its_opening = prompt.startswith(before.partition("<｜User｜>")[0])
    if client.habit == EMPTIES_EARLIER_TURNS and client.new_turn and has_its_opening:
        return "carrying cut reasoning may cost more than the miss"
    if client.is_keeping and broke and broke.kind == "conversation-history":
        return "keeping dropped history no longer pays"
    is_piled_up = before.count(NOTE) + before.count("<system-reminder>") > 100
    if is_piled_up and broke and broke.cause == "hold-released":
        return "the notes have reached their cap"
    return None


def _may_float_in_vain(client):
    """Its first place, and its first move from there, can't be told from a person's edits."""
    places = client.floated
    # A line is not found beside other text that moves, and a user message hides the newest stamp.
    form = client.agent.floating.form
    if (form == "line" and client.reminders) or (form != "system" and client.stamp):
        return True
    return places[-2:] != places[-1:] * 2 and len(set(places)) < 4


def _switches(prompt):
    """Which tools the opt-ins show the model, and which turns they summarise."""
    tools = [name in prompt for name in ("bulky", "edit_lines")]
    return tools, tokens(prompt.partition(SUMMARY)[2], "answer")[:1]
