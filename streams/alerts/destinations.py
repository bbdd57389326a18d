"""Where alerts go: anything for which Apprise has a URL."""

import hashlib
import logging
from collections.abc import Sequence

from apprise import Apprise, AppriseAsset, NotifyFormat
from apprise.plugins.pagerduty import NotifyPagerDuty, PagerDutyAction

from schemas import InputError
from streams.alerts.memory import Alert

# With its usual pictures, whoever read an alert would fetch one from the library's web site.
_ASSET = AppriseAsset(
    app_id="Triagewatch",
    app_desc="Triagewatch",
    app_url="",
    image_url_mask="",
    image_url_logo="",
    async_mode=False,
)

# Its warnings say why a destination failed. We pass them on, and its own lines would say nothing.
_LIBRARY_LOG = logging.getLogger("apprise")
_LIBRARY_LOG.setLevel(logging.WARNING)
_LIBRARY_LOG.propagate = False


class Destination:
    def __init__(self, url: str, number: int, prefix: str, console_url: str) -> None:
        if not (service := Apprise.instantiate(url, asset=_ASSET)):
            raise InputError(
                f"setting alert_urls: Apprise cannot use number {number}; see docs/alerts.md"
            )
        self._service, self._prefix, self._console_url = service, prefix, console_url.rstrip("/")
        self.key = hashlib.sha256(url.encode()).hexdigest()[:16]
        self.name = f"{service.service_name} (number {number} of alert_urls)"

    def send(self, alert: Alert) -> str | None:
        """Return why it failed, if it did."""
        if isinstance(self._service, NotifyPagerDuty):  # one page a subject, which its end closes
            self._service.action = PagerDutyAction.MAP
            self._service.dedup = f"{self._prefix}/{alert.subject}"
        body = f"{alert.body}\n{self._console_url}/{alert.page}"
        title = f"[{self._prefix}] {alert.title}"
        sender = Apprise(self._service, asset=_ASSET)
        with sender.notify(body, title, alert.severity, NotifyFormat.TEXT) as result:
            return None if result else next((each.message for each in result.logs()), "it failed")


def destinations_of(urls: Sequence[str], prefix: str, console_url: str) -> list[Destination]:
    found = [Destination(url, n, prefix, console_url) for n, url in enumerate(urls, start=1)]
    return list({each.key: each for each in found}.values())
