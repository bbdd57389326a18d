"""Tells people of incidents, warnings, candidates and a monitor that cannot see."""
