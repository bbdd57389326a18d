"""The notes and labels that rest in the home folder."""
