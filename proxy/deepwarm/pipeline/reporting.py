"""`/stats`: the ledger's report, with each feature's section added to it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, get_type_hints

import msgspec

from deepwarm.ledger.entries import Entry
from deepwarm.ledger.public import public
from deepwarm.ledger.reports import sentences
from deepwarm.ledger.reports.schema import Report, WrongAddress
from deepwarm.ledger.reports.stats import ledger_report
from deepwarm.ledger.selection import Selection
from deepwarm.pipeline.core import Core
from deepwarm.pipeline.feature import Feature

Features = Sequence[type[Feature]] | Sequence[Feature]


def report_type(features: Features) -> type[Report]:
    sections = [(f.name, get_type_hints(f.report)["return"]) for f in features if f.has("report")]
    made = msgspec.defstruct("Report", sections, bases=(Report,))
    assert issubclass(made, Report)
    return made


def report(
    core: Core, selection: Selection, now: float, wrong_address: WrongAddress | None = None
) -> Report:
    features = [feature for feature in core.runner.features if feature.has("report")]
    is_lifted = partial(_is_lifted, core)
    selection = selection if selection.view.excerpts else selection.without_names()
    common = ledger_report(selection, core.provider, core.tariffs, core.settings, now, is_lifted)
    common.wrong_address = wrong_address
    if not selection.view.excerpts:
        # Without the names, the levers have only deepwarm's own words.
        common = msgspec.structs.replace(public(common), levers=common.levers)
    sections: list[Any] = [feature.report(selection.of(feature.name)) for feature in features]
    return report_type(features)(*msgspec.structs.astuple(common), *sections)


def _is_lifted(core: Core, stop: Entry) -> bool:
    """Whether the budget that stopped a request has room for it now, or is gone."""
    ledger, budget = core.ledger, core.settings.budget
    if stop.handling.stopped_until:
        limit, spent = budget.day, ledger.spent_on_the_day_of(stop.at)
    elif stop.conversation and stop.handling.spent_limit == "conversation":
        limit, spent = budget.conversation, ledger.spent_in(stop.conversation)
    else:
        return False
    return not ledger.is_only_viewed if limit is None else spent < limit


def overview(found: Report, features: Features) -> str:
    sections = (getattr(found, feature.name) for feature in features if feature.has("report"))
    rows = dict(row for section in sections for row in section.rows(found.currency).items())
    return sentences.overview(found, rows)
