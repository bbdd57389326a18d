"""What is kept of each model's past, for the console to draw."""
