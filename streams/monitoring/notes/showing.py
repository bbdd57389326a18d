"""Puts the words back into events, for commands and pages. What it returns must not be stored."""

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

from schemas import DriftEvent
from schemas.events import WITHHELD, WithheldTerms
from schemas.terms import MIN_REFERRALS_A_TERM, words_in
from streams.monitoring.notes.notes import Notes
from streams.monitoring.state.state import State

if TYPE_CHECKING:  # `status` loads no numpy
    from streams.monitoring.history.model_history import ModelHistory

NOTES_SEARCHED = 10_000  # evidence spans 2,000 outcomes, and a site may label a fifth
ENOUGH_TO_SPELL = 15  # notes, among which the commonest spelling is taken


def with_terms(event: DriftEvent, notes: Notes) -> DriftEvent:
    """A term stays withheld unless enough of the notes still have it, as after an erasure."""
    if not event.withheld:
        return event
    summary, *rests = event.summary.split(WITHHELD, len(event.withheld))
    terms: list[str] = []
    for withheld, rest in zip(event.withheld, rests, strict=True):
        words = _words_of(withheld, notes)
        names = [f"'{word}'" for word in words] + [WITHHELD] * (len(words) < len(withheld.keys))
        summary += " or ".join(filter(None, [", ".join(names[:-1]), names[-1]])) + rest
        terms += words
    return event.model_copy(update={"summary": summary, "terms": terms, "withheld": ()})


def show_terms_in_state(state: State, notes: Notes, versions: Collection[str] = ()) -> None:
    """Of these models, or else of those that serve."""
    for findings in map(state.findings.of, versions or state.serving):
        for incident in findings.incidents.values():
            incident.opening = _shown(incident.opening, notes)
            incident.now = incident.now and _shown(incident.now, notes)
        warnings = findings.health.warnings
        warnings.open = {name: _shown(event, notes) for name, event in warnings.open.items()}


def show_terms_in_history(history: ModelHistory, notes: Notes) -> None:
    for record in history.incidents:
        record.steps = [_shown(step, notes) for step in record.steps]


def _shown(stored: bytes, notes: Notes) -> bytes:
    return with_terms(DriftEvent.decode(stored), notes).model_dump_json().encode()


def _words_of(withheld: WithheldTerms, notes: Notes) -> list[str]:
    spellings = {key: Counter[str]() for key in withheld.keys}
    for text in notes.leading_up_to(withheld.until, NOTES_SEARCHED):
        by_key = {notes.key_of(word): word for word in words_in(text)}
        for key in by_key.keys() & spellings.keys():
            spellings[key][by_key[key]] += 1
        if all(each.total() >= ENOUGH_TO_SPELL for each in spellings.values()):
            break
    shared = (each for each in spellings.values() if each.total() >= MIN_REFERRALS_A_TERM)
    return [each.most_common(1)[0][0] for each in shared]
