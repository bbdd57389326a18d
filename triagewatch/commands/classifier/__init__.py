"""Commands that make, use and measure a model."""
