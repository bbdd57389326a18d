from typing import Annotated

from typer import Exit, Option

from triagewatch.output.terminal import remarks, results


def send_test_alert(
    hold: Annotated[
        float, Option(min=0, max=86_400, metavar="SECONDS", help="How long to leave it open.")
    ] = 10,
) -> None:
    """Raise an incident that is marked as a test, resolve it, and say whom it reached."""
    from triagewatch.settings import load_settings
    from triagewatch.workflows.sample_alert import SampleAlert

    settings = load_settings()
    sample = SampleAlert(settings)
    destinations = settings.destinations if settings.has_alerts else []
    with sample.opened(hold) as why_not_prometheus:
        results.print(
            f"Opened incident {sample.id} on {settings.broker.topics.drift}.", soft_wrap=True
        )
        if why_not_prometheus:
            remarks.print(f"Prometheus will not see it: {why_not_prometheus}.")
    results.print("Resolved it.")
    if not destinations:
        return
    if (failures := sample.failures(destinations)) is None:
        remarks.print(
            f"No alerts service with the home folder {settings.home} has read it. Is one running?"
        )
        raise Exit(1)
    for each in destinations:
        failure = failures.get(each.key)
        results.print(
            f"{each.name} {f'does not have it: {failure}' if failure else 'has taken it.'}",
            soft_wrap=True,
        )
    raise Exit(1 if failures else 0)
