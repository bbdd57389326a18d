"""Referrals in, predictions out."""
