import json

from typer import Exit

from triagewatch.commands import options
from triagewatch.output.terminal import results

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def doctor(as_json: options.AsJson = False) -> None:
    """Check Kafka, the topics, Redis and the home folder, and say how to fix what is wrong."""
    from triagewatch.settings import load_settings
    from triagewatch.workflows.doctor.examination import examine

    failed = False
    for finding in examine(load_settings()):
        failed |= finding.result == "failed"
        if as_json:
            print(json.dumps(finding._asdict()))
            continue
        results.print(f"{finding.result:8}", style=_STYLES[finding.result], end="")
        results.print(f"{finding.check}: {finding.detail}", soft_wrap=True)
        if finding.fix:
            results.print(f"{'':8}Fix: {finding.fix}", soft_wrap=True)
    raise Exit(int(failed))
