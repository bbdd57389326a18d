"""The ways in for an EHR that has no Kafka client."""
