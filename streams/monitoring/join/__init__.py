"""Matches predictions with labels, and decides when each pair is judged."""
