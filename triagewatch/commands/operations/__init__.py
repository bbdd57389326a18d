"""Commands that run a live site."""
