"""A model can stay calibrated while it becomes useless. These notice that."""
