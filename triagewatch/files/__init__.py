"""Reads users' files as notes, predictions and messages."""
