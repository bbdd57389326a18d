"""Concept drift detectors: outcomes in, status out."""

from detectors.betting import BettingDetector
from detectors.case_mix import CaseMixDetector
from detectors.cddm import CDDM
from detectors.detector import Detector
from detectors.hddm_a import HDDMA
from detectors.rddm import RDDM
from detectors.status import Readings, Status

__all__ = [
    "CDDM",
    "HDDMA",
    "RDDM",
    "BettingDetector",
    "CaseMixDetector",
    "Detector",
    "Readings",
    "Status",
]
