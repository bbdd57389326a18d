"""BCBC: a pretrained BERT with a classification head, its training, and its model folder.

Import the module that you need. Only `training` loads torch, and `folder`, `calibration` and
`metrics` load no engine at all.
"""
