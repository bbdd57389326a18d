"""The worker's heavy work, in a process of its own."""

import logging
import os
import sys
from pathlib import Path

from filelock import FileLock

from streams.registry.registry import Registry
from streams.retraining.attempt import attempt
from streams.retraining.rules import RetrainingRules
from streams.retraining.shadowing import score_candidates
from streams.runtime.logs import start_logging

NICENESS = 10  # predictions come first, but a busy server must not starve training altogether

log = logging.getLogger("streams.retraining")


def main(home: str, rules_as_json: str, *logging_settings: str) -> None:
    start_logging(*logging_settings)
    os.nice(NICENESS)
    # A worker that was killed may have left its training process running.
    with FileLock(Path(home) / "training.lock"):
        registry, rules = Registry(Path(home)), RetrainingRules.model_validate_json(rules_as_json)
        if version := attempt(registry, rules):
            log.info("trained %s; see `triagewatch models show %s`", version, version)
        score_candidates(registry, rules.threads)


if __name__ == "__main__":
    main(*sys.argv[1:])
