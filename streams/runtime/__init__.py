"""What every service runs on: Faust, retries, health, logs and metrics."""
