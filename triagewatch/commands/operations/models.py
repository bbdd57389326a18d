import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from triagewatch.commands import options
from triagewatch.commands.deciding import By, ReasonOption, Yes, follow_up, require_confirmation
from triagewatch.output.terminal import percent, print_table, remarks, results

if TYPE_CHECKING:
    from schemas import ModelEvent
    from streams.decisions.proposal import Verb
    from streams.registry.registry import Registry

models = Typer(help="List, add, approve and roll back models.", no_args_is_help=True)

VersionArgument = Annotated[str, Argument(help="A model's version, or the start of it.")]


def _registry() -> Registry:
    from streams.registry.registry import Registry
    from triagewatch.settings import load_settings

    return Registry(load_settings().home)


def _decide(
    verb: Verb, version: str, by: str | None, reason: str | None, yes: bool = False
) -> ModelEvent:
    from dataclasses import replace

    from streams.decisions.proposal import Proposal, UnconfirmedError, decide
    from streams.registry.author import Author
    from triagewatch.settings import load_settings
    from triagewatch.workflows.findings import findings_for_a_decision

    registry, proposal = _registry(), Proposal(verb, Author.person(by, reason), version)
    seen = len(registry.audit_log().steps)
    state = findings_for_a_decision(load_settings(), verb, version)
    try:
        step = decide(proposal, registry, state)
    except UnconfirmedError as needed:
        names, warnings = zip(*needed.cautions, strict=True)
        require_confirmation(warnings, f"Make model {needed.version} live?", yes)
        step = decide(replace(proposal, confirmed=names, steps_seen=seen), registry, state)
    follow_up()
    return step


@models.command("list")
def list_models(as_json: options.AsJson = False) -> None:
    """List the models, oldest first."""
    from triagewatch.output.events import describe_verdict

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
                step.evidence and describe_verdict(step.evidence),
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
    from triagewatch.output.steps import print_steps

    registry = _registry()
    audit_log = registry.audit_log()
    version = audit_log.resolve(version)
    folder, steps = registry.folder(version), audit_log.steps_of(version)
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
    facts: list[tuple[str, object]] = [("Status", audit_log.statuses[version])]
    if manifest := read_manifest(folder) if folder.exists() else None:
        facts += [
            ("Classes", ", ".join(manifest.scale.urgency or manifest.scale.classes)),
            ("Encoder", f"{manifest.encoder}, {manifest.depth} layers"),
        ]
    facts += [("Parent", made.parent), ("Folder", folder if manifest else "pruned, or missing")]
    if manifest and manifest.pathways:
        facts.append(("Pathways", f"{len(manifest.pathways)}, for referrals that a change touched"))
    if origin := made.origin:
        span = f"{origin.first_received_at:%Y-%m-%d} to {origin.last_received_at:%Y-%m-%d}"
        facts.append(("Made by", f"{origin.step}, on {origin.cases:,} cases from {span}"))
        facts.append(("Incident", made.incident_id))
    print_table(("", ""), facts, title=f"Model {version}")
    trials = {
        "The gate" if made.origin else "When it was added": made.evidence,
        "Its record since": record,
    }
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
    if any(evidence and evidence.cases for evidence in trials.values()):
        results.print("Log loss is how much the labels surprised the model. Lower is better.\n")
    print_steps(steps, audit_log.unverified, "Audit log")


@models.command()
def add(
    folder: Annotated[Path, Argument(help="A folder that `train` wrote.")],
    by: By = None,
    reason: ReasonOption = None,
) -> None:
    """Copy a model in. The first goes live; a later one is compared with it, and needs approval."""
    from classifier.model_folder import verify
    from schemas import InputError
    from streams.archive.archive_file import has_archive
    from streams.registry.author import Author
    from triagewatch.output.errors import explain_fault
    from triagewatch.output.events import describe_verdict
    from triagewatch.settings import load_settings

    registry, author, evidence = _registry(), Author.person(by, reason), None
    audit_log = registry.audit_log()
    is_candidate = verify(folder).version not in audit_log.statuses and audit_log.current
    try:
        if is_candidate and has_archive(registry.home):
            from streams.retraining.scoring import score_new_model

            evidence = score_new_model(folder, registry, load_settings().threads)
    except (InputError, ModuleNotFoundError) as fault:  # this may be the way out of that fault
        remarks.print(f"It cannot be compared with the live model: {explain_fault(fault)}.")
    version = registry.add(folder, author, evidence)
    follow_up()
    if not audit_log.steps:
        remarks.print(f"This begins a new audit log, in {registry.home.absolute()}.")
    status = registry.audit_log().statuses[version]
    results.print(f"Model {version} is {'a ' * (status == 'candidate')}{status}.")
    if is_candidate:
        found = f"is {describe_verdict(evidence)}" if evidence else "has no evidence here yet"
        results.print(f"It {found}. It is scored on new cases while it waits.", soft_wrap=True)


@models.command()
def approve(
    version: VersionArgument, by: By = None, reason: ReasonOption = None, yes: Yes = False
) -> None:
    """Make a candidate or an earlier model live. Inference switches to it within seconds."""
    results.print(f"Model {_decide('approve', version, by, reason, yes).model_version} is live.")


@models.command()
def reject(version: VersionArgument, by: By = None, reason: ReasonOption = None) -> None:
    """Turn a candidate down."""
    results.print(f"Model {_decide('reject', version, by, reason).model_version} is rejected.")


@models.command()
def rollback(by: By = None, reason: ReasonOption = None, yes: Yes = False) -> None:
    """Go back to the model that was live before this one."""
    results.print(f"Model {_decide('rollback', '', by, reason, yes).model_version} is live again.")


@models.command()
def suspend(by: By = None, reason: ReasonOption = None) -> None:
    """Send every referral to manual triage until a model is approved."""
    results.print(f"Model {_decide('suspend', '', by, reason).model_version} is suspended.")


@models.command()
def prune(
    keep: Annotated[int, Option(min=1, help="How many earlier live models to keep.")] = 2,
    by: By = None,
    reason: ReasonOption = None,
    yes: Yes = False,
) -> None:
    """Delete the files of old models. Their record stays, and so does every candidate."""
    from streams.registry.author import Author

    registry, author = _registry(), Author.person(by, reason)
    if old := registry.prunable(keep):
        require_confirmation([f"The files of {', '.join(old)} would be deleted."], "Go on?", yes)
        old = registry.prune(old, keep, author)
        follow_up()
    results.print(f"Pruned {', '.join(old) or 'nothing'}.", soft_wrap=True)


@models.command()
def retrain(
    by: By = None,
    since: Annotated[
        datetime | None, Option(help="Use the cases received from this time (UTC) on.")
    ] = None,
    reason: ReasonOption = None,
) -> None:
    """Have the worker make a candidate from the archive, or the first model if there is none."""
    from streams.registry.author import Author
    from streams.retraining.retrainer import Retrainer

    onset = since.replace(tzinfo=UTC).timestamp() if since else None
    Retrainer.request_job(_registry(), onset, Author.person(by, reason))
    results.print("The retraining worker will take up the job; `status` shows its progress.")
