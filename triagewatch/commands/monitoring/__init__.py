"""Commands that say whether a model still fits."""
