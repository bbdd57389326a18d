import sys
from pathlib import Path

# `python -m` looks in the working folder first, where a user's schemas.py would hide ours.
if not sys.flags.safe_path and Path(sys.path[0]) != Path(__file__).parents[1]:
    del sys.path[0]

from triagewatch.cli import main

main()
