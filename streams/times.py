"""Lengths of time in seconds, and how far a sender's times are believed."""

HOUR = 3600.0
DAY = 24 * HOUR
# A time zone can put a sender's clock this far ahead of ours. More is a mistake.
CLOCK_SKEW_SECONDS = DAY
