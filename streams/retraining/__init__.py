"""From an incident to a candidate model."""
