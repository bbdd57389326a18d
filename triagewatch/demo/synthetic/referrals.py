"""Draws patients at random."""

from dataclasses import dataclass
from random import Random

from triagewatch.demo.synthetic.findings import COMPLAINTS, ClinicalPicture, Severity
from triagewatch.demo.synthetic.notes import write_note

SITES = ("north", "central", "south")
# The share of each severity, and how often it comes with a red flag.
SEVERITY_SHARES = {Severity.MILD: 0.47, Severity.MODERATE: 0.38, Severity.SEVERE: 0.15}
RED_FLAG_SHARES = {Severity.MILD: 0.02, Severity.MODERATE: 0.07, Severity.SEVERE: 0.25}


@dataclass(frozen=True)
class SyntheticReferral:
    referral_id: str
    text: str
    age: int
    sex: str
    site: str
    findings: ClinicalPicture


def generate_referrals(count: int, seed: int) -> list[SyntheticReferral]:
    """One seed always gives the same referrals, and two seeds never share an id."""
    random = Random(seed)
    return [_draw(f"S{seed}-{number:06}", random) for number in range(1, count + 1)]


def _draw(referral_id: str, random: Random) -> SyntheticReferral:
    age = round(random.triangular(18, 95, 55))
    sex = random.choice(("female", "male"))
    complaint = random.choice(COMPLAINTS)
    [severity] = random.choices(list(SEVERITY_SHARES), list(SEVERITY_SHARES.values()))
    flagged = random.random() < RED_FLAG_SHARES[severity]
    findings = ClinicalPicture(
        complaint,
        severity,
        red_flag=random.choice(complaint.red_flags) if flagged else None,
        leaning=random.gauss(),
    )
    text = write_note(findings, age, sex, random)
    return SyntheticReferral(referral_id, text, age, sex, random.choice(SITES), findings)
