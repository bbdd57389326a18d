"""Checks that can only warn: on the supply of labels, and on each model."""
