"""The parts of the model: a pretrained encoder, its head and a bag of words."""
