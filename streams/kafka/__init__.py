"""Talking to Kafka: clients, security, topics, lag and dead letters."""
