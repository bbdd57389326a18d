"""The HTTP API, for an EHR that has no Kafka client."""
