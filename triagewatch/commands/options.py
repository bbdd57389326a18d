"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from ssl import SSLContext


def _known_encoding(name: str | None) -> str | None:
    try:
        "".encode(name or "utf-8")
    except LookupError, ValueError:
        raise BadParameter("use a name such as cp1250, shift_jis or mac_roman") from None
    return name


def between_0_and_1(share: float | None) -> float | None:
    if share is not None and not 0 < share < 1:
        raise BadParameter("give a number between 0 and 1, such as 0.05 for 5%")
    return share


File = Annotated[Path, Argument(help="A table with a header row.", show_default=False)]
ModelFolder = Annotated[Path, Option("--model", metavar="DIR", help="A model folder.")]
TextColumns = Annotated[
    list[str] | None,
    Option("--text", metavar="COL", help="The note; repeat to join several.", show_default="text"),
]
LabelColumn = Annotated[str, Option("--label", metavar="COL", help="The clinician's label.")]
IdColumn = Annotated[
    str | None, Option("--id", metavar="COL", help="The referral's id.", show_default="referral_id")
]
ReceivedColumn = Annotated[
    str | None,
    Option("--received-at", metavar="COL", help="When it came.", show_default="received_at"),
]
LabelledColumn = Annotated[
    str | None,
    Option(
        "--labelled-at", metavar="COL", help="When it was labelled.", show_default="labelled_at"
    ),
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None,
    Option("--dates", help="How to read 03/04/2024 when no row of the column settles it."),
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", callback=_known_encoding, help="The file's code page, such as cp1250."),
]
Urgency = Annotated[
    str | None, Option("--urgency", metavar="A,B,C", help="The classes, most urgent first.")
]
Subgroups = Annotated[
    list[str] | None, Option("--by", metavar="COL", help="Subgroups, besides age, sex and site.")
]
SiteLimit = Annotated[
    float | None,
    Option(metavar="SHARE", callback=between_0_and_1, help="More under-triage is an incident."),
]
Threads = Annotated[
    int | None, Option("--threads", min=1, help="CPU threads to use.", show_default="all")
]
Seed = Annotated[int, Option("--seed", min=0, max=2**32 - 1, help="Fixes every random choice.")]
Report = Annotated[
    Path | None, Option("--report", metavar="FILE.html", help="Also write a page to share.")
]
ConsolePort = Annotated[int, Option("--port", min=1, max=65_535, help="The console's port.")]
CONSOLE_PORT = 8787
Host = Annotated[str, Option("--host", help="The address to listen on.")]
Port = Annotated[int, Option("--port", min=1, max=65_535, help="The port to listen on.")]
_PEM: dict[str, Any] = {"exists": True, "dir_okay": False}
Cert = Annotated[Path | None, Option("--cert", help="Use TLS, with this PEM certificate.", **_PEM)]
Key = Annotated[Path | None, Option("--key", help="Its key, if that is apart.", **_PEM)]
ClientCa = Annotated[
    Path | None, Option("--client-ca", help="Admit only senders that it certifies.", **_PEM)
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Signals = Annotated[bool, Option("--signals", help="Add every detector's own signals.")]


def comma_list(*options: str | None) -> tuple[str, ...]:
    items = (item.strip() for option in options for item in (option or "").split(","))
    return tuple(filter(None, items))


def tls_of(cert: Path | None, key: Path | None, client_ca: Path | None) -> SSLContext | None:
    from streams.tls import tls_for_clients

    if (key or client_ca) and not cert:
        raise BadParameter("--key and --client-ca need it", param_hint="--cert")
    return tls_for_clients(cert, key, client_ca) if cert else None
