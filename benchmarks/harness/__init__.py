"""Running what is measured, and printing the results."""
