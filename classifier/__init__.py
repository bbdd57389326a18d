"""BCBC: a pretrained BERT with a classification head, its training, and its model folder.

Import the module that you need. Only `training` loads torch, and `folder`, `calibration` and
`metrics` load no engine at all.
"""

import os

# Read when torch loads. Threads that spin while they wait slow training badly on a busy server.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
