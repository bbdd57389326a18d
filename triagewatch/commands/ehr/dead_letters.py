from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from typer import Typer

from triagewatch.commands import options
from triagewatch.output.terminal import print_table, results

if TYPE_CHECKING:
    from schemas import DeadLetter

dead_letters = Typer(help="See and resubmit records that could not be used.", no_args_is_help=True)


@dead_letters.command("list")
def list_letters(as_json: options.AsJson = False) -> None:
    """Show the dead letters that have been neither resubmitted nor dismissed."""
    from streams.kafka.dead_letters import DeadLetters
    from triagewatch.settings import load_settings

    settings = load_settings()
    with closing(DeadLetters(settings.broker, settings.home)) as letters:
        waiting = letters.waiting()
    if as_json:
        for letter in waiting:
            print(letter.model_dump_json())
    elif waiting:
        _print_by_reason(waiting)
    else:
        results.print("No dead letters are waiting.")


@dead_letters.command()
def resubmit() -> None:
    """Publish again the records that can now be read, after an upgrade or a change of settings."""
    from streams.kafka.dead_letters import DeadLetters
    from triagewatch.settings import load_settings

    settings = load_settings()
    with closing(DeadLetters(settings.broker, settings.home)) as letters:
        done = letters.resubmit(settings.store.state(), settings.mapping)
    results.print(f"Resubmitted {done.sent:,}.")
    if done.gone:
        results.print(f"Kafka no longer has the records of {done.gone:,}.")
    if done.still_unusable:
        results.print(
            "These still cannot be used. Have them sent again, corrected, and dismiss them."
        )
        _print_by_reason(done.still_unusable)


@dead_letters.command()
def dismiss() -> None:
    """Clear the list, once the sender has sent corrected messages."""
    from streams.kafka.dead_letters import DeadLetters
    from triagewatch.settings import load_settings

    settings = load_settings()
    with closing(DeadLetters(settings.broker, settings.home)) as letters:
        count = len(letters.waiting())
        letters.dismiss()
    results.print(f"Dismissed {count:,}.")


def _print_by_reason(letters: Sequence[DeadLetter]) -> None:
    from more_itertools import map_reduce

    by_cause = map_reduce(letters, lambda letter: (letter.topic, letter.cause))

    def place(item: tuple[tuple[str, str], list[DeadLetter]]) -> tuple[bool, int]:
        (topic, _), same = item
        return not topic.endswith(".referrals"), -len(same)

    rows = [
        (*cause, f"{len(same):,}", f"partition {same[0].partition}, offset {same[0].offset}")
        for cause, same in sorted(by_cause.items(), key=place)
    ]
    print_table(("topic", "reason", "records", "for example"), rows)
