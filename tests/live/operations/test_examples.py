import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_the_ehr_client_gets_an_answer_to_each_referral(site, model_folder):
    site.command("models", "add", model_folder)
    site.start("inference", blind_share=0)
    command = [sys.executable, EXAMPLES / "ehr_client.py", "Crushing chest pain at rest", " "]
    lines = subprocess.check_output(command, env=site.environment, text=True).splitlines()
    advice = dict(line.split(" ", 1) for line in lines)
    assert len(advice) == 2
    for prediction in site.predictions(list(advice)):
        assert advice[prediction["referral_id"]].startswith(prediction["predicted"] or "triage by")
