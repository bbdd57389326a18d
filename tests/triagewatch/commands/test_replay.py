import polars as pl

from triagewatch.demo.synthetic import generate_referrals, revised_policy, usual_policy


def write_stream(before, after):
    referrals = generate_referrals(before + after, seed=5)
    labels = [*map(usual_policy, referrals[:before]), *map(revised_policy, referrals[before:])]
    rows = [(r.text, r.age, r.sex, label) for r, label in zip(referrals, labels, strict=True)]
    pl.DataFrame(rows, ["text", "age", "sex", "label"], orient="row").write_csv("stream.csv")
    return "stream.csv"


def test_a_replay_alarms_retrains_and_recovers(triagewatch, model_folder):
    stream = write_stream(100, 400)
    events = triagewatch("replay", stream, "--model", model_folder, "--json", "--out", "o.csv").json
    story = [event.get("level") or event["action"] for event in events]
    assert story[:5] == ["drift", "trained", "approved", "promoted", "resolved"]
    rows = pl.read_csv("o.csv")
    right = rows["predicted"] == rows["label"]
    assert right[-100:].mean() > right[100:200].mean() + 0.3


def test_without_retraining_a_replay_is_predict_and_then_monitor(triagewatch, deep_model_folder):
    stream, model = write_stream(100, 100), ("--model", deep_model_folder)
    replayed = triagewatch(
        "replay", stream, *model, "--no-retrain", "--json", "--out", "r.csv"
    ).json
    triagewatch("predict", stream, *model, "--out", "p.csv")
    monitored = triagewatch("monitor", "p.csv", "--json").json
    assert [e["kind"] for e in replayed] == [e["kind"] for e in monitored] == ["real"]
    # Only the replay knows how many cases calibrated the model, which sets the slack.
    assert abs(replayed[0]["position"] - monitored[0]["position"]) <= 3
    assert pl.read_csv("r.csv").equals(pl.read_csv("p.csv"))
