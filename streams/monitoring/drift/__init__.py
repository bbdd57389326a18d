"""From one model's outcomes to incidents and their events."""
