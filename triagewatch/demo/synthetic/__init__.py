"""Invented referrals for the demo and the tests.

No patient is behind them and their labels are rule-derived, so figures on them are not clinical
results and the policies are not clinical guidance.
"""

from triagewatch.demo.synthetic.policies import POLICY_CHANGE, URGENCY, revised_policy, usual_policy
from triagewatch.demo.synthetic.referrals import SyntheticReferral, generate_referrals

__all__ = [
    "POLICY_CHANGE",
    "URGENCY",
    "SyntheticReferral",
    "generate_referrals",
    "revised_policy",
    "usual_policy",
]
