"""The public data sets. docs/benchmarks.md says where they come from."""

import argparse
from collections import Counter
from pathlib import Path

from classifier.cases import Case
from triagewatch.files.columns import Columns
from triagewatch.files.notes import cases_in
from triagewatch.files.tables import read_table

BERT = "google-bert/bert-base-cased"  # has Bio_ClinicalBERT's architecture
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
KTAS_FEATURES = ("Age", "NRS_pain", "SBP", "DBP", "HR", "RR", "BT", "Saturation", "Mental")
SPECIALTIES = 8


def arguments(description: str | None, parts: list[str]) -> tuple[Path, list[str]]:
    """The data folder, and the parts of a benchmark to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parsed = parser.parse_args()
    return parsed.data.resolve(), parsed.only


def neiss(folder: Path, label: str = "priority") -> list[Case]:
    """In date order."""
    return cases_in(
        read_table(folder / "neiss-2014.csv"), Columns(label=label), ["age", "sex", "site"]
    )


def ktas(folder: Path) -> list[Case]:
    columns = Columns(["Chief_complain"], "KTAS_expert")
    cases = cases_in(read_table(folder / "ktas.csv"), columns, KTAS_FEATURES)
    return [case for case in cases if any(map(str.isalnum, case.note.text))]


def mtsamples(folder: Path) -> list[Case]:
    """The notes of the commonest specialties."""
    columns = Columns(["transcription"], "medical_specialty")
    cases = cases_in(read_table(folder / "mtsamples-1000.csv"), columns, [])
    common = dict(Counter(case.label for case in cases).most_common(SPECIALTIES))
    return [case for case in cases if case.label in common and case.note.text]
