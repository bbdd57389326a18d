"""A record that crashed a service would be delivered again, and block its partition for ever."""

import json
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas import DriftEvent, Prediction
from streams.inference.predictor import Predictor
from streams.inference.rules import InferenceRules
from streams.kafka.topics import Record
from streams.registry.author import Author
from streams.registry.registry import Registry
from streams.retraining.job import JobFile
from streams.retraining.retrainer import Retrainer
from streams.retraining.rules import RetrainingRules
from tests.models import train_small
from tests.streams.monitoring.rig import AN_HOUR, HOUR, START, TOPICS, Rig

SECRET = "zebra"
TIME = "2025-06-01T09:30:00Z"
REFERRAL = {
    "referral_id": "odd",
    "schema_version": 1,
    "text": f"{SECRET} has chest pain",
    "received_at": TIME,
    "attributes": {"age": 70, "sex": "female", SECRET: SECRET},
    "cancelled": False,
}
PREDICTION = {
    "referral_id": "odd",
    "model_version": "v2",
    "probabilities": {"a": 1, "b": 0},
    "received_at": TIME,
    "revised_at": TIME,
    "referral_offset": 0,
    "urgency": ["b", "a"],
    "calibration_cases": 100,
    "groups": {"age": 70},
    "blind": True,
    "needs_manual_triage": None,
    "cancelled": False,
}
LABEL = {"referral_id": "odd", "label": "b", "labelled_at": TIME}
ERASURE = {"referral_id": "gone"}
MODEL_STEP = {
    "event_id": "step",
    "at": TIME,
    "action": "promoted",
    "model_version": "v2",
    "replaces": "v1",
    "by": "a test",
    "origin": None,
    "evidence": None,
}
DRIFT = {
    "event_id": "event",
    "incident_id": "incident",
    "raised_at": TIME,
    "scope": "incident",
    "level": "drift",
    "kind": "real",
    "detector": "betting",
    "referral_id": "odd",
    "position": 10,
    "onset": {"position": 1, "received_at": TIME},
    "figures": None,
    "summary": "",
}
# As JSON text, because Python would not write some of them.
ODD_VALUES = [
    *b"null true 0 -1 0.5 1e-320 1e308 1e999 NaN -Infinity [] {} 9223372036854775808".split(),
    *(b"9" * digits for digits in (18, 400, 4300, 5000)),
    b"-" + b"9" * 4299,
    b"[" * 150 + b"]" * 150,
    b'{"zebra":' * 5000 + b"1" + b"}" * 5000,
    b'["zebra", "zebra"]',
    b'{"zebra": NaN}',
    b'{"a": 0.505, "A": 0.505}',
    b'{" ": 0.495, "\\u0000": 0.495}',
    b'{"' + b"zebra" * 2000 + b'": 1}',
    *(
        b'"' + text + b'"'
        for text in [
            *(b"", b" ", b"zebra", b"zebra " * 150, b"zebra\\u0000", b"zebra\\ud800", b"zebra\xff"),
            *(b"nan", b"1e999", "²".encode(), "ß".encode() * 64, b"\\u001f", b"none"),
            *(b"0000-01-01", b"0001-01-01T00:00+23:59", b"9999-12-31T23:59-23:59"),
            *(b"1900-01-01T00:00Z", b"1899-12-31T23:59-23:59", b"1970-01-01T00:00Z"),
            *(b"2200-12-31T23:59:59.999999Z", b"2025-06-01T09:30+99:99", b"2016-12-31T23:59:60Z"),
        ]
    ),
]


def places_in(message):
    for name, value in message.items():
        yield (name,)
        if isinstance(value, dict):
            yield from ((name, inner) for inner in value)


def spoilt(message, changes):
    """The message's bytes, with JSON text put in at each of some places."""
    message = json.loads(json.dumps(message))
    for number, place in enumerate(changes):
        holder = message if len(place) == 1 else message[place[0]]
        if isinstance(holder, dict):
            holder[place[-1]] = f"<{number}>"
    record = json.dumps(message).encode()
    for number, value in enumerate(changes.values()):
        record = record.replace(b'"<%d>"' % number, value)
    return record


def each_spoilt(message):
    """Every odd value in every field."""
    return [spoilt(message, {place: odd}) for place in places_in(message) for odd in ODD_VALUES]


def damaged(message):
    whole = json.dumps(message).encode()
    plain = st.text() | st.integers() | st.floats() | st.datetimes().map(str)
    values = st.sampled_from(ODD_VALUES) | plain.map(lambda value: json.dumps(value).encode())
    changes = st.dictionaries(st.sampled_from(list(places_in(message))), values, max_size=3)
    spliced = st.builds(
        lambda at, cut, junk: whole[:at] + junk + whole[at + cut :],
        st.integers(0, len(whole)),
        st.sampled_from([0, 1, len(whole)]),
        st.binary(max_size=4),
    )
    return st.one_of(changes.map(lambda each: spoilt(message, each)), spliced, values)


def records_of(topic, values):
    return [Record(topic, 0, offset, START, value) for offset, value in enumerate(values)]


def registry_with(folder, tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("home"))
    registry.add(folder, Author("a test"))
    return registry


@pytest.fixture(scope="module")
def registry(model_folder, tmp_path_factory):
    return registry_with(model_folder, tmp_path_factory)


@pytest.fixture(scope="module", params=["text", "features"])
def triage(request, registry, tmp_path_factory):
    if request.param == "features":
        folder = tmp_path_factory.mktemp("features") / "model"
        train_small(folder, count=60, seed=5, depth=1, features=("age", "sex"))
        registry = registry_with(folder, tmp_path_factory)
    return Predictor(registry, InferenceRules(subgroups=("age", "sex"), threads=1))


def assert_inference_goes_on(triage, values):
    records = records_of(TOPICS.referrals, [*values, spoilt(REFERRAL, {})])
    predictions, read = triage.answer(records)
    letters = read.dead_letters
    offsets = [p.referral_offset for p in predictions] + [letter.offset for letter in letters]
    assert sorted(offsets) == list(range(len(records)))
    assert predictions[-1].predicted
    assert [Prediction.decode(p.encode()) for p in predictions] == predictions
    assert SECRET not in str(letters)


def test_inference_answers_or_refuses_any_value_in_any_field(triage):
    assert_inference_goes_on(triage, each_spoilt(REFERRAL))


@given(st.lists(damaged(REFERRAL), max_size=5))
def test_inference_answers_or_refuses_any_damaged_record(triage, values):
    assert_inference_goes_on(triage, values)


FOR_MONITORING = {
    TOPICS.predictions: PREDICTION,
    TOPICS.labels: LABEL,
    TOPICS.models: MODEL_STEP,
    TOPICS.erasures: ERASURE,
}


def sent_to(messages):
    pairs = (st.tuples(st.just(topic), damaged(message)) for topic, message in messages.items())
    return st.lists(st.one_of(*pairs), max_size=8)


def assert_the_monitor_goes_on(sent):
    rig = Rig(label_wait=AN_HOUR)
    for topic, value in [*sent, (TOPICS.predictions, PREDICTION), (TOPICS.labels, LABEL)]:
        rig.send(topic, value)
    before = rig.run(seconds=2 * HOUR)
    rig.predict("sound", model_version="sound")
    rig.label("sound", "a")
    after = rig.run()
    assert (after.judged, after.waiting) == (before.judged + 1, 0)
    letters = rig.read(TOPICS.dead_letters)
    assert after.dead_letters == len(letters)
    assert SECRET not in str(letters)


@pytest.mark.parametrize("topic", FOR_MONITORING)
def test_the_monitor_takes_or_refuses_any_value_in_any_field(topic):
    # One at a time, because a version's first prediction sets its classes.
    for value in each_spoilt(FOR_MONITORING[topic]):
        assert_the_monitor_goes_on([(topic, value)])


@given(sent_to(FOR_MONITORING))
def test_the_monitor_takes_or_refuses_any_damaged_record(sent):
    assert_the_monitor_goes_on(sent)


@settings(max_examples=20)
@given(
    classes=st.sampled_from([2, 3, 5, 200]),
    spread=st.sampled_from([1e-4, 0.05, 1, 1e9]),  # from exact 0 and 1 to all alike
    rounding=st.sampled_from([0.99, 1, 1.01]),
    calibration_cases=st.sampled_from([0, 1, 2**31 - 1]),
    received_at=st.sampled_from(["1900-01-01T00:00Z", "2200-12-31T23:59:59.999999Z"]),
    ordered=st.booleans(),
)
def test_the_monitor_judges_a_long_run_of_extreme_predictions(
    classes, spread, rounding, ordered, **fields
):
    chance, names, rig = np.random.default_rng(0), list(map(str, range(classes))), Rig()
    rows = (chance.dirichlet([spread] * classes, 240) * rounding).clip(0, 1)
    for number, row in enumerate(rows):
        named = dict(zip(names, row.tolist(), strict=True))
        rig.predict(number, probabilities=named, urgency=names if ordered else None, **fields)
        rig.label(number, names[row.argmax() if number % 3 else row.argmin()])
    counts = rig.run()
    assert (counts.judged, counts.dead_letters) == (240, 0)
    for event in rig.published:  # a NaN among its figures would be written as null
        DriftEvent.decode(event.value)


def for_retraining(registry):
    return {
        TOPICS.referrals: REFERRAL,
        TOPICS.labels: LABEL,
        TOPICS.drift: DRIFT | {"model_version": registry.audit_log().live},
        TOPICS.erasures: ERASURE,
    }


def assert_retraining_goes_on(registry, records):
    (registry.home / "retraining.json").unlink(missing_ok=True)
    with closing(Retrainer(registry, TOPICS, RetrainingRules())) as retrainer:
        letters = retrainer.consume(records, START)
        assert not retrainer.is_due(START)
    assert SECRET not in str(letters)
    job = JobFile(registry.home).read().job
    assert job is None or abs(job.cases_to_alarm) <= 2**63


@pytest.mark.parametrize("topic", [TOPICS.referrals, TOPICS.labels, TOPICS.drift, TOPICS.erasures])
def test_retraining_takes_or_refuses_any_value_in_any_field(registry, topic):
    records = records_of(topic, each_spoilt(for_retraining(registry)[topic]))
    # Only an incident's first event opens a job.
    for batch in [[record] for record in records] if topic == TOPICS.drift else [records]:
        assert_retraining_goes_on(registry, batch)


@given(st.data())
def test_retraining_takes_or_refuses_any_damaged_record(registry, data):
    sent = data.draw(sent_to(for_retraining(registry)))
    records = [Record(topic, 0, n, START, value) for n, (topic, value) in enumerate(sent)]
    assert_retraining_goes_on(registry, records)


def test_an_absurd_position_does_not_leave_a_job_that_cannot_be_read_back(registry):
    changes = {("position",): b"9" * 4300, ("onset", "position"): b"0"}
    event = spoilt(for_retraining(registry)[TOPICS.drift], changes)
    with closing(Retrainer(registry, TOPICS, RetrainingRules())) as retrainer:
        (letter,) = retrainer.consume(records_of(TOPICS.drift, [event]), START)
        assert not retrainer.is_due(START)
    assert letter.reason.startswith("position")
