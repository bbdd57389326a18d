"""The demo, and its made-up referrals."""
