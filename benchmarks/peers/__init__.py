"""What Triagewatch is measured against."""
