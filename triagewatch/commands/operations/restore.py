from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from triagewatch.commands.deciding import By, ReasonOption, Yes, require_confirmation
from triagewatch.output.terminal import results

if TYPE_CHECKING:
    from streams.archive.rebuild import Salvage

archive = Typer(help="Mend the case archive.", no_args_is_help=True)


def backup(
    folder: Annotated[Path, Argument(file_okay=False, help="A new folder, or an earlier backup.")],
) -> None:
    """Copy the home folder, with its patient text, while the services run."""
    from streams.home.backup import back_up
    from streams.registry.registry import Registry
    from triagewatch.settings import load_settings

    steps = len(back_up(Registry(load_settings().home.absolute()), folder).steps)
    said = f"{folder} has the models, any case archive, and {steps:,} steps of the audit log."
    results.print(f"{said} It holds patient text.", soft_wrap=True)


def restore(by: By = None, reason: ReasonOption = None, yes: Yes = False) -> None:
    """Bring an older, damaged or moved home folder up to date from Kafka, and log that."""
    from streams.home.restore import Restore
    from streams.registry.author import Author
    from streams.registry.registry import Registry
    from triagewatch.output.steps import print_steps, what_serves
    from triagewatch.settings import load_settings

    settings, author = load_settings(), Author.person(by, reason)
    planned = Restore(Registry(settings.home.absolute()), settings.broker, settings.store)
    require_confirmation(planned.doubts, "Are the settings right?", yes)
    recovery, salvage = planned.run(author)
    if recovery.recovered:
        print_steps(recovery.recovered, (), "Recovered from the models topic")
    if recovery.unverified:
        print_steps(recovery.unverified, (), "Kept, but marked as not verified")
    _print_salvage(salvage)
    results.print(f"The restore is logged. {what_serves(recovery.audit_log)}", soft_wrap=True)
    if recovery.why_suspended:
        advice = "See `models list`, add any lost model again, and `models approve` the right one."
        results.print(f"That is because {recovery.why_suspended}. {advice}", soft_wrap=True)


@archive.command()
def rebuild() -> None:
    """Keep what can be read of the case archive, and have the worker add the rest from Kafka."""
    from streams.archive.rebuild import rebuild_archive
    from triagewatch.settings import load_settings

    _print_salvage(rebuild_archive(load_settings().home.absolute()))


def _print_salvage(salvage: Salvage | None) -> None:
    lines = ["The archive has no damage."]
    if salvage:
        lines = [
            f"The archive was damaged. {salvage.revisions:,} notes and {salvage.labels:,} labels "
            "could be read, and any on a bad page could not.",
            f"The old file is {salvage.damaged_copy}, for 14 days or until the next erasure.",
        ]
    if salvage and not salvage.has_term_key:
        lines.append("Any open incident about a word will stay open until its model is replaced.")
    lines.append(
        "The retraining worker will now add what Kafka has. Give it a minute to begin; it is done "
        "when `status` shows it with no lag."
    )
    results.print("\n".join(lines), soft_wrap=True)
