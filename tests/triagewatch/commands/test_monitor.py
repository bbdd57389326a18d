from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.streams.monitoring.logs import Clinic, rare_outcome

STEADY = "aaaaaaaaab" * 20


def write(text):
    Path("log.csv").write_text(text)
    return "log.csv"


def log_of(labels):
    return write("label,p_a,p_b\n" + "".join(f"{label},0.9,0.1\n" for label in labels))


def test_a_change_is_one_incident_named_by_its_row(triagewatch):
    (event,) = triagewatch("monitor", log_of(STEADY + "b" * 300), "--json").json
    assert (event["scope"], event["level"], event["kind"]) == ("incident", "drift", "real")
    assert event["referral_id"] == str(event["position"])
    assert 200 < event["position"] <= 223


def test_a_steady_log_has_no_incident(triagewatch):
    result = triagewatch("monitor", log_of(STEADY))
    assert result.status == 0
    assert result.out.split()[-5:] == ["200", "90.0%", "-", "0", "0"]


def test_signals_are_each_detectors_own(triagewatch):
    events = triagewatch("monitor", log_of("a" * 200 + "b" * 30), "--json", "--signals").json
    drifts = [e for e in reversed(events) if (e["scope"], e["level"]) == ("signal", "drift")]
    first = {event["detector"]: event["position"] for event in drifts}
    assert (first["rddm"], first["hddm_a"], first["cddm"]) == (201, 204, 223)


def test_each_version_is_judged_on_its_own_and_a_repeated_row_once(triagewatch):
    rows = [f"{n},{v},{x},0.9,0.1\n" for n in range(50) for v, x in (("good", "a"), ("bad", "b"))]
    file = write("referral_id,model_version,label,p_a,p_b\n" + "".join(rows * 2))
    result = triagewatch("monitor", file, "--json")
    assert {event["model_version"] for event in result.json} == {"bad"}
    assert "100 rows repeat" in result.err


def test_a_log_with_no_labels_does_not_look_healthy(triagewatch):
    result = triagewatch("monitor", log_of(["", ""]))
    assert "No outcome was judged" in result.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "label,p_a,p_b\na,0.9,0.1\nzebra,0.9,0.1\n",
            'row 3, column "label": the label is not one',
        ),
        ("label,p_a,p_b\na,0.9,0.1\na,0.9,0.9\n", "row 3"),
        ("label,p_a,p_b\na,1.1,-0.1\n", "between 0 and 1"),
        ("label,risk\na,0.9\n", "p_<class>"),
        ("priority,p_a,p_b\na,0.9,0.1\n", "label"),
        ("label,p_a,p_b,received_at\na,1,0,03/04/2024\na,1,0,04/04/2024\n", "--dates"),
    ],
)
def test_a_bad_file_gets_one_message_and_status_2(triagewatch, text, cause):
    status, out, err = triagewatch("monitor", write(text))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert "zebra" not in err


def test_by_names_the_group_that_changed(triagewatch):
    ages = [80 if n % 20 == 1 else 30 for n in range(1500)]
    labels = ["b" if (n > 1000 and ages[n] == 80) or n % 10 == 0 else "a" for n in range(1500)]
    rows = [f"{label},0.9,0.1,{age}\n" for label, age in zip(labels, ages, strict=True)]
    file = write("label,p_a,p_b,Age\n" + "".join(rows))
    (event,) = triagewatch("monitor", file, "--by", "age", "--urgency", "b,a", "--json").json
    assert event["group"] == "age = 75+"
    assert event["figures"]["under_triage"]["observed"] > 0.5


def test_a_blind_column_is_watched_as_a_group(triagewatch):
    rows = [
        f"{'b' if n > 300 and n % 10 == 0 else 'a'},0.9,0.1,{n % 10 == 0}\n" for n in range(450)
    ]
    (event,) = triagewatch("monitor", write("label,p_a,p_b,blind\n" + "".join(rows)), "--json").json
    assert event["group"] == "blind"


def test_a_long_log_without_labels_is_a_warning(triagewatch):
    (event,) = triagewatch("monitor", log_of([""] * 500), "--json").json
    assert (event["level"], event["kind"]) == ("warning", "labels")


def test_a_label_that_only_a_later_version_knows_counts_against_the_earlier(triagewatch):
    rows = "old,c,0.9,0.1,\n" * 50 + "new,c,0.1,0.1,0.8\n"
    events = triagewatch(
        "monitor", write("model_version,label,p_a,p_b,p_c\n" + rows), "--json"
    ).json
    assert [event["model_version"] for event in events] == ["old"]


@pytest.mark.parametrize(
    ("header", "cell", "options"),
    [
        ("p_b", "0.1", ()),
        ("Score", "10%", ("--positive", "B")),
        ("risk", "0.9", ("--score", "risk", "--positive", "a")),
    ],
)
def test_one_score_gives_what_both_probabilities_do(triagewatch, header, cell, options):
    labels = STEADY + "b" * 300
    (expected,) = triagewatch("monitor", log_of(labels), "--json").json
    file = write(f"label,{header}\n" + "".join(f"{label},{cell}\n" for label in labels))
    result = triagewatch("monitor", file, "--json", *options)
    assert [event["event_id"] for event in result.json] == [expected["event_id"]]
    assert "Every check is possible" in result.err


def test_a_score_is_the_chance_of_1_and_otherwise_must_be_told(triagewatch):
    assert "chance of 1" in triagewatch("monitor", write("label,score\n0,0.2\n1.0,0.8\n")).err
    for rows, option in (("a,0.2\nb,0.8", "--positive"), ("1,0.2\n2,0.8\n3,0.5", "--confidence")):
        result = triagewatch("monitor", write(f"label,score\n{rows}\n"))
        assert (result.status, option in result.err) == (2, True)


@pytest.mark.parametrize("changed", [False, True])
def test_a_confidence_alone_finds_a_fall_in_accuracy_and_nothing_else(triagewatch, changed):
    chance = np.random.default_rng(1)
    rows = chance.dirichlet([2, 1, 0.5, 0.3, 0.1], 6000)
    labels = chance.multinomial(1, rows).argmax(axis=1)
    if changed:
        labels[5000::2] = 4
    lines = (f"L{x},l{row.argmax()},{row.max():.3f}\n" for x, row in zip(labels, rows, strict=True))
    result = triagewatch(
        "monitor", write("label,predicted,confidence\n" + "".join(lines)), "--json"
    )
    assert "does not allow checks on under-triage" in result.err
    assert len(result.json) == changed
    for event in result.json:
        assert 5000 < event["position"] < 5300
        assert "another label than predicted" in event["summary"]
        assert event["figures"]["under_triage"] is None


def table_of(rows, labels, **columns):
    named = {f"p_{level + 1}": rows[:, level] for level in range(rows.shape[1])}
    pl.DataFrame({"label": labels + 1, **named, **columns}).write_csv("log.csv")
    return "log.csv"


def test_with_the_notes_a_pathway_is_named_in_the_output_and_the_report(triagewatch):
    clinic = Clinic(3000)
    clinic.send_to(0, "ladder", start=2000)
    file = table_of(clinic.rows, clinic.labels, Note=clinic.texts)
    (event,) = triagewatch("monitor", file, "--text", "note", "--json", "--report", "r.html").json
    assert (event["terms"], "withheld" in event) == (["ladder"], False)
    assert "ladder" in Path("r.html").read_text()


@pytest.mark.parametrize("site", ["North", "North " * 20, "North " * 40])
def test_a_site_is_watched_by_default_however_long_its_name(triagewatch, site):
    clinic = Clinic(3000)
    is_there = clinic.chance.random(3000) < 0.05
    clinic.labels[is_there & (np.arange(3000) >= 2000)] = 0
    file = table_of(clinic.rows, clinic.labels, Site=np.where(is_there, site, "South"))
    event, *_ = (e for e in triagewatch("monitor", file, "--json").json if e["kind"] == "real")
    assert event["group"].startswith("site = north" if len(site) < 160 else "site = long name")


def test_a_site_column_of_free_text_is_passed_over_with_a_remark(triagewatch):
    clinic = Clinic(400)
    result = triagewatch("monitor", table_of(clinic.rows, clinic.labels, site=clinic.texts))
    assert (result.status, "not watched as a subgroup" in result.err) == (0, True)


def test_under_triage_is_that_of_the_threshold(triagewatch):
    rows, labels = rare_outcome(0, size=3000)
    pl.DataFrame({"label": labels, "score": rows[:, 1]}).write_csv("log.csv")
    options = "log.csv", "--max-under-triage", "0.012", "--json"
    assert triagewatch("monitor", *options, "--threshold", "0.02").json == []
    (breach,) = triagewatch("monitor", *options, "--threshold", "0.5").json
    assert (breach["level"], breach["kind"]) == ("drift", "degraded")
    assert "--urgency" in triagewatch("monitor", *options).err


def test_a_threshold_needs_two_classes(triagewatch):
    clinic = Clinic(10)
    result = triagewatch("monitor", table_of(clinic.rows, clinic.labels), "--threshold", "0.2")
    assert (result.status, "two classes" in result.err) == (2, True)
