from pathlib import Path

import pytest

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
        ("label,score\na,0.9\n", "p_<class>"),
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
