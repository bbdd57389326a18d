"""One model's outcomes, and the events that they raise."""
