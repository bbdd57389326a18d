"""Takes predictions to the EHR, as HL7 v2 results."""
