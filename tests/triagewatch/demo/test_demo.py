import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.servers.ports import free_port
from triagewatch.demo.demo import BEFORE_CHANGE

pytestmark = [pytest.mark.early, pytest.mark.training]

# The other test trains the first model. This one starts from one that is there already.
FROM_A_TRAINED_MODEL = """
import shutil
from triagewatch.cli import main
from triagewatch.demo import demo
demo._train = lambda past, out, seed: shutil.copytree({!r}, out / "model")
main()
"""


def test_the_demo_falls_and_recovers(triagewatch):
    status, out, _ = triagewatch("demo", "--out", "story")
    assert status == 0
    assert out.index("DRIFT") < out.index("Promoted") < out.index("RESOLVED")
    rows = pl.read_csv("story/predictions.csv")
    right = rows["predicted"] == rows["label"]
    assert 0.65 < right[:BEFORE_CHANGE].mean() < 0.95
    assert right[BEFORE_CHANGE : BEFORE_CHANGE + 50].mean() < 0.4
    assert right[-400:].mean() > 0.65
    report = Path("story/report.html").read_text()
    assert "Model replaced" in report
    assert "Yes. No drift is seen" in report


def test_the_demos_console_has_a_candidate_whose_approval_mends_the_model(
    page, tmp_path, model_folder
):
    command = [sys.executable, "-c", FROM_A_TRAINED_MODEL.format(str(model_folder))]
    command += ["demo", "--console", "--port", str(free_port())]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        try:
            page.goto(next(line for line in demo.stdout if line.startswith("http")))
            page.get_by_role("link", name="Compare and decide").click()
            expect(page.get_by_role("region", name="Its record since")).to_contain_text("%")
            page.get_by_label("Your name").first.fill("The lead")
            page.get_by_label("Reason").first.fill("A new policy")
            page.get_by_role("button", name="Approve").click()
            page.get_by_role("link", name="Now").click()
            expect(page.get_by_role("status")).to_contain_text("Yes. No drift is seen")
            times = set()
            for button in ("Suspend", "Resume", "Suspend"):
                page.get_by_role("link", name="Models", exact=True).click()
                card = page.get_by_role("region", name="Model in use")
                card.locator("summary").click()
                card.get_by_label("Your name").fill("The lead")
                card.get_by_label("Reason").fill("To see")
                card.get_by_role("button", name=button).click()
                times.add(page.locator("header .soft").inner_text()[:11])
            assert len(times) == 3
        finally:
            demo.terminate()
