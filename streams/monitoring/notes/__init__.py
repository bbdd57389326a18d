"""The words of the notes: how the monitor gets them, and who may see them."""
