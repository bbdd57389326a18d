"""The checks behind `doctor`. They mend nothing."""
