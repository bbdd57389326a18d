import gc
import json
from typing import TYPE_CHECKING

from triagewatch.commands import options
from triagewatch.output.terminal import percent, print_table

if TYPE_CHECKING:
    from streams.retraining.job import Job
    from streams.status import SiteStatus, Waiting


def status(as_json: options.AsJson = False) -> None:
    """Say whether the model is safe to rely on, with the lag, incidents and counts."""
    from streams.status import site_status
    from triagewatch.settings import load_settings

    settings = load_settings()
    try:
        now = site_status(
            settings.broker, settings.redis_connection, settings.home, settings.groups
        )
    except Exception as error:  # it is reported as usual, and a script still gets an answer
        from triagewatch.output.errors import explain_fault

        if as_json:
            print(json.dumps({"answer": "cannot_tell", "reasons": [explain_fault(error)]}))
        raise
    if as_json:
        print(now.model_dump_json())
    else:
        _print(now)
    gc.freeze()  # or a sixth of the time goes on tidying up, just before the process ends


def _print(now: SiteStatus) -> None:
    from triagewatch.output.events import print_event

    lags = [
        f"{role} {'has not run' if lag is None else f'{lag:,}'}"
        for role, lag in now.lag_by_service.items()
    ]
    facts = [
        ("Safe to rely on?", now.answer.replace("_", " ")),
        ("Why", " ".join(now.reasons)),
        ("Live model", now.model_version or "none"),
        ("State", now.state),
        ("It expects to be right on", percent(now.expected_accuracy)),
        ("Awaiting approval", ", ".join(now.candidates) or "none"),
        ("Retraining", _describe_job(now.retraining)),
        ("Lag", ", ".join(lags)),
        ("Queue", _describe_wait(now.waiting_for)),
        ("Open incidents", len(now.open_incidents)),
    ]
    print_table(("", ""), facts)
    counts = [(name.replace("_", " "), f"{count:,}") for name, count in now.counts.items()]
    print_table(("", ""), counts, title="The monitor's counts")
    for incident in now.open_incidents + now.warnings:
        print_event(incident)


def _describe_job(job: Job | None) -> str:
    if job is None or job.state == "finished":
        return "no job"
    if job.state == "training":
        return f"training on {job.cases:,} cases"
    progress = f"{job.cases:,} of {job.cases_needed:,} cases"
    return f"{job.state} ({progress})" + (f": {job.failure}" if job.failure else "")


def _describe_wait(waiting: Waiting | None) -> str:
    if waiting is None:
        return "not held up"
    until = "until more of the labels are in"
    if waiting.until:
        until = f"until {waiting.until:%Y-%m-%d %H:%M} UTC"
    return f"waiting for the label of referral {waiting.referral_id}, {until}"
