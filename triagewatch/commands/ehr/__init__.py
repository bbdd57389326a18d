"""Commands about the EHR's messages."""
