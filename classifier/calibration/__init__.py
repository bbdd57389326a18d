"""Making probabilities come true as often as they claim."""
