import json
from typing import Annotated, Literal

from typer import Argument, Option

TopicName = Literal[
    "referrals",
    "predictions",
    "labels",
    "drift",
    "drift-signals",
    "models",
    "dead-letters",
    "erasures",
]


def schema(
    topic: Annotated[TopicName | None, Argument(help="Only this topic's.", metavar="TOPIC")] = None,
    asyncapi: Annotated[
        bool, Option("--asyncapi", help="Print an AsyncAPI document of all the topics instead.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print it on one line.")] = False,
) -> None:
    """Print the JSON Schema of each topic's messages."""
    from schemas import contracts
    from streams.kafka.topics import ROLES, Topics
    from triagewatch.settings import load_settings

    settings = load_settings()
    topics = Topics.under(settings.prefix)
    if asyncapi:
        roles = {
            role: {"receive": [*topics.read_by(role)], "send": [*topics.written_by(role)]}
            for role in (*ROLES, "listen")
        }
        document = contracts.asyncapi(settings.kafka.split(",")[0], topics.kinds, roles)
    elif topic:
        document = contracts.json_schema(topics.kinds[f"{settings.prefix}.{topic}"])
    else:
        document = {name: contracts.json_schema(kind) for name, kind in topics.kinds.items()}
    print(json.dumps(document, indent=None if as_json else 2))
