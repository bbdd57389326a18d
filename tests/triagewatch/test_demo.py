import polars as pl

from triagewatch.story import BEFORE_CHANGE


def test_the_demo_falls_and_recovers(triagewatch):
    status, out, _ = triagewatch("demo", "--out", "story")
    assert status == 0
    assert out.index("DRIFT") < out.index("Promoted") < out.index("RESOLVED")
    rows = pl.read_csv("story/predictions.csv")
    right = rows["predicted"] == rows["label"]
    assert 0.65 < right[:BEFORE_CHANGE].mean() < 0.95
    assert right[BEFORE_CHANGE : BEFORE_CHANGE + 50].mean() < 0.4
    assert right[-400:].mean() > 0.65
