"""Simulates many hospitals: `python -m tests.simulation SEEDS [FIRST_SEED]`."""

import sys
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.properties import Findings, simulate


def main(seeds, first=0):
    with ProcessPoolExecutor() as pool:
        found = sum(pool.map(simulate, range(first, first + seeds), chunksize=4), Findings())
    for name, count in sorted(found.counts.items()):
        print(f"{count:>12,}  {name}")
    print(*found.notes, *(f"BREACH {each}" for each in found.all_breaches), sep="\n")
    return bool(found.all_breaches)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
