"""BCBC: a pretrained BERT with a classification head, its training, and its model folder.

Import the module that you need. Only `training` and `network` load torch, and only `serving`
loads ONNX Runtime.
"""

import os

# Read when torch loads. Threads that spin while they wait slow training badly on a busy server.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
