"""The monitor on a whole log at once, for `monitor FILE`."""
