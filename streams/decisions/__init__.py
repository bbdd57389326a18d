"""What a person decides about a model or an incident, by command or in the console."""
