"""Joins predictions with labels, and judges the outcomes in an order that no label sways."""
