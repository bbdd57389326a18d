from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from triagewatch.commands import options


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the demo's files and first model here.")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Tell the whole story with no servers: train, stream, drift, alarm, retrain, recover."""
    from triagewatch.story import tell_story

    with TemporaryDirectory() as scratch:
        tell_story(out or Path(scratch), Path(scratch) / "home", seed)
        if out:
            print(f"The referrals, the predictions and the first model are in {out}.")
