"""Concept drift detectors: outcomes in, status out."""

from detectors.cddm import CDDM
from detectors.detector import Detector
from detectors.hddm_a import HDDMA
from detectors.rddm import RDDM
from detectors.status import Readings, Status

__all__ = ["CDDM", "HDDMA", "RDDM", "Detector", "Readings", "Status"]
