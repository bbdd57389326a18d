"""The worker's heavy work, in a process of its own. An attempt's result goes to stdout."""

import os
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

from filelock import FileLock

from streams.registry.registry import Registry
from streams.retraining.attempt import attempt
from streams.retraining.rules import RetrainingRules
from streams.retraining.scoring import score_candidates
from streams.runtime.logs import start_logging

NICENESS = 10  # predictions come first, but a busy server must not starve training altogether


def main(home: str, rules_as_json: str, *logging_settings: str) -> None:
    start_logging(*logging_settings)
    os.nice(NICENESS)
    registry, rules = Registry(Path(home)), RetrainingRules.model_validate_json(rules_as_json)
    # A worker that was killed may have left its training process running.
    with FileLock(registry.home / "training.lock"), redirect_stdout(sys.stderr):
        if (job := attempt(registry, rules)) is None:  # scoring must not hold up a result
            score_candidates(registry, rules.threads)
            return
    with suppress(BrokenPipeError):  # the next worker learns it from the audit log
        os.write(sys.stdout.fileno(), job.model_dump_json().encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
