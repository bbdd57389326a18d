"""Two rules for labelling synthetic referrals: before and after a change of policy."""

from triagewatch.demo.synthetic.referrals import SyntheticReferral

URGENCY = ("urgent", "soon", "routine")
POLICY_CHANGE = (
    "After a safety review every referral moves up one level, except that back and joint pain "
    "with no red flag now goes to physiotherapy as routine."
)

# Points on a scale where one step of severity is 1. They were set so that about one referral in
# eight is urgent, and a small model agrees with about four labels in five.
RED_FLAG_POINTS = 1.6
OLD_AGE, OLD_AGE_POINTS = 75, 0.2
CLINICIAN_NOISE = 0.15
SOON_FROM, URGENT_FROM = 0.85, 2.4


def usual_policy(referral: SyntheticReferral) -> str:
    """Urgency from the complaint, its severity, red flags and age, as one clinician weighs them."""
    findings = referral.findings
    points = (
        findings.complaint.risk
        + findings.severity
        + RED_FLAG_POINTS * (findings.red_flag is not None)
        + OLD_AGE_POINTS * (referral.age >= OLD_AGE)
        + CLINICIAN_NOISE * findings.leaning
    )
    return "urgent" if points >= URGENT_FROM else "soon" if points >= SOON_FROM else "routine"


def revised_policy(referral: SyntheticReferral) -> str:
    """The same clinician's label after `POLICY_CHANGE`."""
    if referral.findings.complaint.musculoskeletal and referral.findings.red_flag is None:
        return "routine"
    return "soon" if usual_policy(referral) == "routine" else "urgent"
