"""When one model's outcomes amount to an incident, whom it touches, and when it is over."""
