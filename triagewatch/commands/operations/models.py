import getpass
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from triagewatch.commands import options
from triagewatch.output.terminal import percent, print_table, results

if TYPE_CHECKING:
    from streams.registry.registry import Registry

models = Typer(help="List, add, approve and roll back models.", no_args_is_help=True)

VersionArgument = Annotated[str, Argument(help="A model's version, or the start of it.")]
By = Annotated[
    str,
    Option(
        metavar="NAME",
        default_factory=getpass.getuser,
        show_default="your login",
        help="Who decided, for the audit log.",
    ),
]
ReasonOption = Annotated[str | None, Option(help="Why, for the audit log.")]


def _registry() -> Registry:
    from streams.registry.registry import Registry
    from triagewatch.settings import load_settings

    return Registry(load_settings().home)


@models.command("list")
def list_models(as_json: options.AsJson = False) -> None:
    """List the models, oldest first."""
    from triagewatch.output.events import describe_evidence

    audit_log = _registry().audit_log()
    origins = list(map(audit_log.registration, audit_log.statuses))
    if as_json:
        for step in origins:
            print(json.dumps(audit_log.summary(step.model_version)))
    elif origins:
        rows = [
            (
                step.model_version,
                audit_log.statuses[step.model_version],
                f"{step.at:%Y-%m-%d %H:%M}",
                step.parent,
                step.evidence and (step.evidence.refusal or describe_evidence(step.evidence)),
            )
            for step in origins
        ]
        print_table(("version", "status", "registered (UTC)", "parent", "gate"), rows)
    else:
        results.print("There are no models. Add one with `triagewatch models add DIR`.")


@models.command()
def show(version: VersionArgument, as_json: options.AsJson = False) -> None:
    """Show a model, the gate's evidence and its part of the audit log."""
    from classifier.model_folder import read_manifest
    from streams.retraining.candidate_scores import CandidateScoreFiles

    registry = _registry()
    audit_log = registry.audit_log()
    version = audit_log.resolve(version)
    manifest, steps = read_manifest(registry.folder(version)), audit_log.steps_of(version)
    made, record = (
        audit_log.registration(version),
        CandidateScoreFiles(registry.home).read(version).evidence,
    )
    if as_json:
        history = [step.model_dump(mode="json") for step in steps]
        print(
            json.dumps(
                audit_log.summary(version)
                | {"record": record and record.model_dump(), "steps": history}
            )
        )
        return
    facts = [
        ("Status", audit_log.statuses[version]),
        ("Classes", ", ".join(manifest.scale.urgency or manifest.scale.classes)),
        ("Encoder", f"{manifest.encoder}, {manifest.depth} layers"),
        ("Parent", manifest.parent),
        ("Folder", registry.folder(version)),
    ]
    if manifest.pathways:
        facts.append(("Pathways", f"{len(manifest.pathways)}, for referrals that a change touched"))
    if origin := made.origin:
        span = f"{origin.first_received_at:%Y-%m-%d} to {origin.last_received_at:%Y-%m-%d}"
        facts.append(("Made by", f"{origin.step}, on {origin.cases:,} cases from {span}"))
        facts.append(("Incident", made.incident_id))
    print_table(("", ""), facts, title=f"Model {version}")
    trials = {"The gate": made.evidence, "Its record since": record}
    trials |= {f"{title}, pathways alone": each.affected for title, each in trials.items() if each}
    for title, evidence in trials.items():
        if evidence and evidence.cases:
            both = (version, evidence.candidate), (evidence.compared_with, evidence.live)
            rows = [
                (name, percent(s.accuracy), f"{s.log_loss:.3f}", percent(s.under_triage))
                for name, s in both
                if s
            ]
            heading = f"{title}, on {evidence.cases:,} new cases"
            print_table(("model", "accuracy", "log loss", "under-triage"), rows, heading)
    log = [(f"{s.at:%Y-%m-%d %H:%M}", s.action.replace("_", " "), s.by, s.reason) for s in steps]
    print_table(("when (UTC)", "step", "by", "reason"), log, title="Audit log")


@models.command()
def add(folder: Annotated[Path, Argument(help="A folder that `train` wrote.")], by: By) -> None:
    """Copy a model into the registry. The first goes live; later ones need approval."""
    registry = _registry()
    version = registry.add(folder, by)
    status = registry.audit_log().statuses[version]
    results.print(f"Model {version} is {'a ' * (status == 'candidate')}{status}.")


@models.command()
def approve(version: VersionArgument, by: By, reason: ReasonOption = None) -> None:
    """Make a model live. Inference switches to it within seconds."""
    results.print(f"Model {_registry().approve(version, by, reason)} is live.")


@models.command()
def reject(version: VersionArgument, by: By, reason: ReasonOption = None) -> None:
    """Turn a candidate down."""
    results.print(f"Model {_registry().reject(version, by, reason)} is rejected.")


@models.command()
def rollback(by: By, reason: ReasonOption = None) -> None:
    """Go back to the model that was live before this one."""
    results.print(f"Model {_registry().roll_back(by, reason)} is live again.")


@models.command()
def suspend(by: By, reason: ReasonOption = None) -> None:
    """Send every referral to manual triage until a model is approved."""
    results.print(f"Model {_registry().suspend(by, reason)} is suspended.")


@models.command()
def retrain(
    by: By,
    since: Annotated[
        datetime | None, Option(help="Use the cases received from this time (UTC) on.")
    ] = None,
    reason: ReasonOption = None,
) -> None:
    """Have the worker make a candidate from the archive, or the first model if there is none."""
    from streams.retraining.retrainer import Retrainer

    onset = since.replace(tzinfo=UTC).timestamp() if since else None
    Retrainer.request_job(_registry(), onset, by, reason)
    results.print("The retraining worker will take up the job; `status` shows its progress.")
