"""What must hold of the monitor, whatever a hospital's months are like."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from schemas import Scale
from streams.monitoring.answer import MIN_OUTCOMES
from streams.monitoring.drift.missing_labels import UNLABELLED
from streams.monitoring.drift.model import Model
from streams.monitoring.offline.log_monitor import Log, ModelLog, judge_log
from streams.monitoring.rules import MonitorRules
from streams.times import DAY
from tests.simulation.hospital import FULL_HABITS, OUTAGES, QUICK_HABITS, Hospital
from tests.simulation.site import Site

# The bound of docs/monitoring.md: so many referrals, and then so long.
BOUND_REFERRALS, QUICK_BOUND, SLOW_BOUND = 100, 2 * DAY, 14 * DAY
SHARE_OF_YES = 0.95
LABELS_BETWEEN_FALSE_INCIDENTS = 30_000  # ten times the promise


@dataclass
class Findings:
    """Of one hospital or, added up, of many."""

    breaches: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what is allowed now and then
    counts: Counter = field(default_factory=Counter)

    def __add__(self, other):
        return Findings(
            self.breaches + other.breaches, self.notes + other.notes, self.counts + other.counts
        )

    @property
    def all_breaches(self):
        counts, rates = self.counts, []
        if (
            counts["false incidents"]
            > 1 + counts["steady outcomes"] / LABELS_BETWEEN_FALSE_INCIDENTS
        ):
            rates.append("steady: too many false incidents")
        if counts["healthy looks with yes"] < SHARE_OF_YES * counts["healthy looks"]:
            rates.append("steady: healthy sites are too seldom told Yes")
        return self.breaches + rates


def simulate(seed):
    site, found = Site(Hospital(seed)).run(), Findings()
    found.counts["referrals"] = len(site.hospital.ids)
    for check in (_noticed, _steady, _not_resolved, _same_as_a_file, _charts_run_forwards):
        found.breaches += [f"{breach} ({site.hospital})" for breach in check(site, found)]
    return found


def _incident_events(events):
    return [e for e in events if e.kind in ("real", "miscalibrated")]


def _received_at(hospital, event):
    rows = [row for row, id_ in enumerate(hospital.ids) if id_ == event.referral_id]
    known = [at for at in hospital.received_at[rows] if at <= event.raised_at.timestamp()]
    return max(known, default=event.raised_at.timestamp())


def _noticed(site, found):
    hospital = site.hospital
    changed = hospital.received_at[hospital.is_changed]
    delayed = hospital.mishaps.keys() & {"daily sender", *OUTAGES}
    bound = QUICK_BOUND if hospital.habit in QUICK_HABITS and not delayed else SLOW_BOUND
    for due in changed[BOUND_REFERRALS - 1 :][:1] + bound:
        names = [answer.name for at, answer in site.answers if due <= at < hospital.mended_at]
        found.counts["gross changes"] += bool(names)
        found.counts["gross changes with an incident"] += "no" in names
        if "yes" in names:
            yield "unnoticed: it says Yes after a gross change"


def _steady(site, found):
    hospital = site.hospital
    if hospital.is_changed.any():
        return ()
    false = sum(event.level == "drift" for event in site.events.values())
    found.counts["steady outcomes"] += site.store.state().counts.judged
    found.counts["false incidents"] += false
    found.notes += [f"a false incident ({hospital})"] * false
    if hospital.habit in FULL_HABITS and not hospital.mishaps.keys() & OUTAGES:
        # Each model must first have been checked, and it does not say Yes before.
        answers = [a for _, a in site.answers if all(r.cause != "few_outcomes" for r in a.reasons)]
        checked = site.store.state().counts.judged >= MIN_OUTCOMES
        yes = sum(answer.name == "yes" for answer in answers)
        found.counts.update(
            {"healthy sites": 1, "healthy looks": len(answers), "healthy looks with yes": yes}
        )
        if yes < SHARE_OF_YES * len(answers) or not checked:
            found.counts["healthy sites under 95%"] += 1
            causes = Counter(
                r.cause for a in answers if a.name != "yes" for r in a.reasons + a.doubts
            )
            found.notes.append(f"Yes at {yes} of {len(answers)} looks, {dict(causes)} ({hospital})")
    return ()


def _not_resolved(site, found):
    hospital, events = site.hospital, _incident_events(site.events.values())
    for event in (each for each in events if each.level == "resolved"):
        found.counts["resolutions"] += 1
        if event.taken_over_by:
            if (
                event.raised_at.timestamp() < hospital.when("new model")
                or event.taken_over_by != "v2"
            ):
                yield "resolved: by a model that has not taken over"
            continue
        opening = next(e for e in events if e.incident_id == event.incident_id)
        if (
            hospital.changed_at
            <= _received_at(hospital, opening)
            <= _received_at(hospital, event)
            < hospital.mended_at
        ):
            yield "resolved: while its cause lasts"


def _same_as_a_file(site, found):
    """Exactly, if the live monitor had at each turn all that the file has."""
    hospital, state = site.hospital, site.store.state()
    counts = state.counts
    unlike = {"time zone", "daily sender", "class gained", "Redis lost", "strays"}
    events, of_file = judge_log(_log_of(hospital, site.answers[-1][0]), MonitorRules())
    live, filed = _incident_events(site.events.values()), _incident_events(events)
    if counts.late_labels or hospital.mishaps.keys() & unlike:
        found.counts["compared loosely with a file"] += 1
        if bool(live) != bool(filed) and "class gained" not in hospital.mishaps:
            found.counts["of them, with an incident in only one"] += 1
            found.notes.append(f"an incident only {'live' if live else 'in the file'} ({hospital})")
        return

    def story(own):
        """As far as both have got: a live monitor outwaits the end of a feed."""

        def judged(version):
            return min(each.findings.of(version).judged for each in (state, of_file))

        steps = (e for e in own if e.position <= judged(e.model_version) and not e.taken_over_by)
        return [(e.event_id, e.position, e.onset.position, e.figures) for e in steps]

    found.counts["compared exactly with a file"] += 1
    if story(live) != story(filed):
        yield "file: its events differ from the live ones"


def _log_of(hospital, until):
    sent = np.flatnonzero(hospital.sent_at <= until)
    is_labelled = hospital.label_sent_at[sent] <= until
    labels, models = np.where(is_labelled, hospital.labels[sent], UNLABELLED), []
    scale = Scale.of("123"[: hospital.rows.shape[1]])
    for version in np.unique(hospital.versions[sent]).tolist():
        rows = np.flatnonzero(hospital.versions[sent] == version)
        groups = (1 + hospital.site[sent][rows, None])[:, : int(hospital.by_site)].astype(np.int16)
        model = Model(version, scale, None, [f"site = s{n}" for n in range(hospital.sites)])
        models.append(ModelLog(model, rows, hospital.rows[sent][rows], labels[rows], groups))
    times = hospital.received_at[sent], np.where(is_labelled, hospital.label_sent_at[sent], np.nan)
    return Log([hospital.ids[row] for row in sent], *times, models, sent[:0])


def _charts_run_forwards(site, _):
    for version in site.store.state().findings.by_version:
        times = site.store.history(version).timeline.bins["received_at"]
        if (np.diff(times) < 0).any() or (times > site.now).any():
            yield "chart: time runs backwards, or into the future"
