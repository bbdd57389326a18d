"""The home folder as a whole: its files, checking it, backups and restoring."""
