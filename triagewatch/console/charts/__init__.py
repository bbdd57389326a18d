"""The console's charts: what they draw, and the drawing."""
