"""One attempt at the current job: `python -m streams.retraining.training_process HOME RULES`."""

import logging
import os
import sys
from pathlib import Path

from filelock import FileLock

from streams.logs import start_logging
from streams.registry import Registry
from streams.retraining.attempt import attempt
from streams.retraining.rules import RetrainingRules

LOWEST_PRIORITY = 19  # patients' predictions come first

log = logging.getLogger("streams.retraining")


def main(home: str, rules: str) -> None:
    start_logging()
    os.nice(LOWEST_PRIORITY)
    # A worker that was killed may have left its training process running.
    with FileLock(Path(home) / "training.lock"):
        if version := attempt(Registry(Path(home)), RetrainingRules.model_validate_json(rules)):
            log.info("trained %s; see `triagewatch models show %s`", version, version)


if __name__ == "__main__":
    main(*sys.argv[1:])
