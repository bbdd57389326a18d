import json
from typing import Annotated

from typer import Argument, Option, Typer

from triagewatch.commands import options
from triagewatch.commands.deciding import By, follow_up
from triagewatch.output.terminal import results

incidents = Typer(help="List and acknowledge incidents.", no_args_is_help=True)


@incidents.command("list")
def list_incidents(as_json: options.AsJson = False) -> None:
    """List the incidents, open ones first, and who has acknowledged each."""
    from streams.wording import moment, visible
    from triagewatch.output.steps import who_did
    from triagewatch.settings import load_settings
    from triagewatch.workflows.findings import all_incidents

    found, state = all_incidents(load_settings())
    for each in found:
        opening, notes = each.opening, each.acknowledgements
        if as_json:
            shown = {"incident_id", "model_version", "kind", "raised_at", "onset"}
            taken = [
                note.model_dump(mode="json", include={"at", "by", "login", "reason"})
                for note in notes
            ]
            facts = {"status": each.status, "summary": each.summary, "acknowledgements": taken}
            print(json.dumps(opening.model_dump(mode="json", include=shown) | facts))
            continue
        heading = f"{each.id}  {each.status}  {opening.kind}, model {each.version}"
        lines = [
            f"Acknowledged by {who_did(note)}, {moment(note.at)}: {visible(note.reason or '')}"
            for note in notes
        ]
        results.print(
            visible(f"{heading}, {moment(opening.raised_at)}"), style="bold", soft_wrap=True
        )
        for line in (visible(each.summary), *(lines or ["Not acknowledged."])):
            results.print(f"  {' '.join(line.split())}", soft_wrap=True)
    if not (found or as_json):
        results.print(f"There is no incident in the {state.counts.judged:,} referrals checked.")


@incidents.command()
def acknowledge(
    incident: Annotated[str, Argument(metavar="ID", help="An incident's id, or the start of it.")],
    note: Annotated[
        str | None, Option("--note", "--reason", help="What is being done. No patient details.")
    ] = None,
    by: By = None,
) -> None:
    """Record that someone has taken an incident up. It stays open until the evidence ends it."""
    from streams.decisions.proposal import Proposal, decide
    from streams.registry.author import Author
    from streams.registry.registry import Registry
    from triagewatch.settings import load_settings
    from triagewatch.workflows.findings import all_incidents

    settings, proposal = load_settings(), Proposal("acknowledge", Author.person(by, note), incident)
    registry = Registry(settings.home)
    registry.audit_log(settings.prefix)
    found, state = all_incidents(settings)
    step = decide(proposal, registry, state, [each.opening for each in found])
    follow_up()
    results.print(f"Incident {step.incident_id} is acknowledged.")
