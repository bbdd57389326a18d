from typing import Annotated

from typer import Argument

from triagewatch.output.terminal import print_table, results


def erase(referral_ids: Annotated[list[str], Argument(metavar="ID...")]) -> None:
    """Remove referrals from the case archive and Redis, so that they never come back."""
    from streams.erasure import erase_referrals
    from triagewatch.settings import load_settings

    settings = load_settings()
    found, retentions = erase_referrals(
        referral_ids, settings.home, settings.broker, settings.store, settings.join_retention
    )
    results.print(
        f"Erased {len(referral_ids):,} from Redis and the archive, which had {found:,} of them. "
        "A model that was trained on them is unchanged.\n",
        soft_wrap=True,
    )
    rows = [
        (topic, "for ever" if kept is None else f"{kept.total_seconds() / 86_400:,.0f} days")
        for topic, kept in retentions.items()
    ]
    title = "Kafka still holds their records, the text among them, until its retention ends"
    print_table(("topic", "kept for"), rows, title)
