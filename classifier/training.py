"""Cases in, a calibrated model folder out."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray

from classifier.calibration import Calibration
from classifier.cases import Case, Note, Progress
from classifier.encoder import Encoder
from classifier.engine import Engine, batches, thread_count
from classifier.examples import Examples
from classifier.features import Feature, encode, field_key
from classifier.folder import GRAPH, TOKENIZER, WEIGHTS, drafting, seal, verify
from classifier.graph import model_graph, trunk_graph
from classifier.manifest import Manifest, TrainingRecord
from classifier.metrics import measure
from classifier.network import Top
from classifier.recipe import MIN_CASES, Recipe
from classifier.splitting import split_cases
from classifier.tokens import Reader, Reading
from classifier.trunk import TrunkCache
from classifier.tuning import TUNED_LAYERS, fine_tune
from classifier.words import fit_words
from schemas import InputError, Scale

# About 10,000 short notes under bert-base. More spill into a file that has no name.
CACHE_MEMORY_BYTES = 512 * 2**20


def train(
    cases: Sequence[Case], out: Path, recipe: Recipe, progress: Progress | None = None
) -> Manifest:
    """Fine-tune, calibrate and write a model. `out` appears whole or not at all."""
    if len(cases) < MIN_CASES:
        raise InputError(
            f"training needs at least {MIN_CASES} notes with a label, and there are {len(cases)}"
        )
    with drafting(out) as draft, _torch_settings(recipe):
        return seal(draft, _train_into(draft, cases, recipe, progress or (lambda *_: None)))


def _train_into(draft: Path, cases: Sequence[Case], recipe: Recipe, progress: Progress) -> Manifest:
    parent = verify(recipe.parent) if recipe.parent else None
    scale = _scale([case.label for case in cases], recipe, parent)
    features = _features([case.note for case in cases], recipe, parent)
    progress("Loading the encoder", 0, None)
    encoder = _encoder(recipe, parent)
    progress("Loading the encoder", 1, 1)

    readings = [encoder.reader.read(case.note.text) for case in cases]
    readable = [case for case, reading in zip(cases, readings, strict=True) if not reading.refusal]
    readings = [reading for reading in readings if not reading.refusal]
    labels = np.array([scale.index_of(case.label) for case in readable], dtype=np.int64)
    rows = encode(features, [case.note for case in readable])
    # Duplicates are cases that the model cannot tell apart.
    keys = [
        (b"".join(window.tobytes() for window in reading.windows), row.tobytes())
        for reading, row in zip(readings, rows, strict=True)
    ]
    split = split_cases(keys, labels.tolist(), recipe.seed, recipe.test_split)

    examples = Examples(
        readings, torch.tensor(rows), torch.tensor(labels), len(scale.classes), split
    )
    architecture = encoder.architecture
    tuned_layers = min(TUNED_LAYERS, architecture.depth)
    with SpooledTemporaryFile(CACHE_MEMORY_BYTES) as store:
        frozen = architecture.depth - tuned_layers
        trunk = Engine(trunk_graph(encoder.weights, architecture, frozen), recipe.threads)
        cache = TrunkCache(trunk, readings, store, progress)
        del trunk
        top = Top(encoder.weights, architecture, tuned_layers)
        best = fine_tune(top, encoder.weights, cache, examples, progress)

    progress("Calibrating", 0, None)
    weights = {
        **encoder.weights,
        **best.weights,
        **fit_words(examples, best.scores, encoder.weights),
    }
    encoder.reader.save(draft / TOKENIZER)
    # It writes an array's memory as it lies, and for its owner alone.
    contiguous = {name: np.ascontiguousarray(array) for name, array in weights.items()}
    safetensors.numpy.save_file(contiguous, draft / WEIGHTS)
    shutil.copymode(draft / TOKENIZER, draft / WEIGHTS)
    (draft / GRAPH).write_bytes(model_graph(weights, architecture))
    # The file that will serve gives the scores, so calibration covers its rounding too.
    served = Engine(draft / GRAPH, recipe.threads)
    scores = _scores(served, readings, rows, split.calibration)
    calibration = Calibration.fit(scores, labels[split.calibration])
    if split.test:
        scores = _scores(served, readings, rows, split.test)
    progress("Calibrating", 1, 1)

    return Manifest(
        parent=parent.version if parent else None,
        encoder=encoder.name,
        scale=scale,
        architecture=architecture,
        text=encoder.reader.settings,
        feature_encodings=features,
        calibration=calibration,
        calibration_cases=len(split.calibration),
        training=TrainingRecord(
            seed=recipe.seed,
            cases=len(split.training),
            unreadable_cases=len(cases) - len(readable),
            tuned_layers=tuned_layers,
            epochs=best.epoch,
        ),
        metrics=measure(calibration.apply(scores), labels[split.test or split.calibration], scale),
        measured_on="test" if split.test else "calibration",
    )


def _scale(labels: Sequence[str], recipe: Recipe, parent: Manifest | None) -> Scale:
    """A parent's classes keep their places, whether or not the labels still use them."""
    if parent is None:
        return Scale.from_labels(labels, recipe.urgency)
    known = parent.scale
    new = [label for label in labels if known.index_of(label) is None]
    if not new:
        return Scale.of(known.classes, recipe.urgency or known.urgency)
    found = Scale.from_labels([*known.classes, *new]).classes
    added = [name for name in found if known.index_of(name) is None]
    return Scale.of([*known.classes, *added], recipe.urgency)


def _features(
    notes: Sequence[Note], recipe: Recipe, parent: Manifest | None
) -> tuple[Feature, ...]:
    """A parent's features keep their places and encodings, so that its head still applies."""
    features = {field_key(each.name): each for each in (parent.feature_encodings if parent else ())}
    for name in recipe.features:
        if field_key(name) not in features:
            features[field_key(name)] = Feature.fit(name, notes)
    return tuple(features.values())


def _encoder(recipe: Recipe, parent: Manifest | None) -> Encoder:
    if recipe.parent is None or parent is None:
        # transformers takes seconds to import, and a parent holds all that is needed.
        from classifier.pretrained import load_encoder

        return load_encoder(recipe.encoder, recipe.depth)
    if recipe.depth not in (None, parent.depth):
        raise InputError(f"--from keeps its model's depth of {parent.depth}; leave out --depth")
    reader = Reader.load(recipe.parent / TOKENIZER, parent.text)
    weights = safetensors.numpy.load_file(recipe.parent / WEIGHTS)
    return Encoder(parent.encoder, parent.architecture, reader, weights)


def _scores(
    engine: Engine, readings: Sequence[Reading], rows: NDArray[np.float32], cases: list[int]
) -> NDArray[np.float32]:
    chosen, features = [readings[index] for index in cases], rows[cases]
    return np.concatenate(
        [engine.run([chosen[i] for i in batch], features[batch]) for batch in batches(chosen)]
    )


@contextmanager
def _torch_settings(recipe: Recipe) -> Iterator[None]:
    """Set torch's seed and threads, which belong to the whole process, and then put them back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(thread_count(recipe.threads))
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.seed)
            yield
    finally:
        torch.set_num_threads(threads)
