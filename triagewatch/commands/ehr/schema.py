import json
from typing import Annotated, Literal

from typer import Argument, Option

from streams.kafka.topics import TOPIC_NAMES, TOPIC_USES, Topics

TopicName = Literal[TOPIC_NAMES]  # type: ignore[valid-type]


def schema(
    topic: Annotated[TopicName | None, Argument(help="Only this topic's.", metavar="TOPIC")] = None,
    asyncapi: Annotated[
        bool, Option("--asyncapi", help="Print an AsyncAPI document of all the topics instead.")
    ] = False,
    openapi: Annotated[
        bool, Option("--openapi", help="Print the OpenAPI document of `serve` instead.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print it on one line.")] = False,
) -> None:
    """Print the JSON Schema of each topic's messages."""
    from schemas import contracts
    from triagewatch.settings import load_settings

    settings = load_settings()
    topics = Topics.under(settings.prefix)
    if openapi:
        from streams.api.openapi import openapi as api_document

        document = api_document()
    elif asyncapi:
        roles = {
            role: {"receive": [*topics.read_by(role)], "send": [*topics.written_by(role)]}
            for role in TOPIC_USES
        }
        document = contracts.asyncapi(settings.kafka.split(",")[0], topics.kinds, roles)
    elif topic:
        document = contracts.json_schema(topics.kinds[f"{settings.prefix}.{topic}"])
    else:
        document = {name: contracts.json_schema(kind) for name, kind in topics.kinds.items()}
    print(json.dumps(document, indent=None if as_json else 2))
