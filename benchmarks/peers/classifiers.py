"""What the classifier is measured against."""

import io
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import BertForSequenceClassification, BertModel, BertTokenizer, logging

from classifier.cases import Case
from classifier.serving.onnx_runtime import onnxruntime  # with its telemetry off
from classifier.training.activation_cache import ActivationCache
from classifier.training.dataset import Dataset

logging.set_verbosity_error()
logging.disable_progress_bar()

PAPER_BATCH = 16


class PaperCode:
    """fp32, padded to the longest note in the file, in batches of 16, with nothing cached."""

    def __init__(self, encoder: str, texts: Sequence[str], classes: int) -> None:
        self._model = BertForSequenceClassification.from_pretrained(encoder, num_labels=classes)
        # Lower-cased like ours, which spares it half of the tokens of a note in capitals.
        self._inputs = BertTokenizer.from_pretrained(encoder)(
            [text.lower() for text in texts], padding=True, truncation=True, return_tensors="pt"
        )

    @torch.no_grad()
    def predict(self, rows: int) -> None:
        self._model.eval()
        for batch in torch.arange(rows).split(PAPER_BATCH):
            self._model(**{name: tensor[batch] for name, tensor in self._inputs.items()})

    def seconds_for_an_nn3_epoch(self, labels: Sequence[int]) -> float:
        """Four fifths train, and the rest validate."""
        model = self._model.train().requires_grad_(False)
        tuned = torch.nn.ModuleList([*model.bert.encoder.layer[-2:], model.classifier])
        optimiser = torch.optim.Adam(tuned.requires_grad_().parameters(), 1e-4)
        training, started = len(labels) * 4 // 5, time.perf_counter()
        for batch in torch.randperm(training).split(PAPER_BATCH):
            inputs = {name: tensor[batch] for name, tensor in self._inputs.items()}
            optimiser.zero_grad()
            model(**inputs, labels=torch.tensor(labels)[batch]).loss.backward()
            optimiser.step()
        self.predict(len(labels) - training)
        return time.perf_counter() - started


class OnnxInt8:
    """The full encoder, fused by ONNX Runtime's transformer optimiser and quantised to 8 bits."""

    def __init__(self, encoder: str, classes: int, folder: Path) -> None:
        from onnx import TensorProto
        from onnxruntime.quantization import quantize_dynamic
        from onnxruntime.transformers.optimizer import optimize_model

        model = BertForSequenceClassification.from_pretrained(
            encoder, num_labels=classes, attn_implementation="eager", return_dict=False
        )
        names, plain, fused, small = (
            ["input_ids", "attention_mask"],
            *(str(folder / f"{name}.onnx") for name in ("plain", "fused", "small")),
        )
        example = torch.ones(2, 8, dtype=torch.int64)
        axes = {name: {0: "batch", 1: "tokens"} for name in names}
        torch.onnx.export(
            model.eval(),
            (example, example),
            plain,
            input_names=names,
            dynamic_axes=axes,
            dynamo=False,
        )
        optimised = optimize_model(
            plain, "bert", model.config.num_attention_heads, model.config.hidden_size
        )
        self.fused = {op: n for op, n in optimised.get_fused_operator_statistics().items() if n}
        optimised.save_model_to_file(fused)
        quantize_dynamic(fused, small, extra_options={"DefaultTensorType": TensorProto.FLOAT})
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(small, options, ["CPUExecutionProvider"])

    def predict(self, sequences: Sequence[np.ndarray], batch_size: int) -> None:
        in_order = sorted(sequences, key=len)
        for start in range(0, len(in_order), batch_size):
            batch = in_order[start : start + batch_size]
            ids = np.zeros((len(batch), len(batch[-1])), np.int64)
            for row, sequence in zip(ids, batch, strict=True):
                row[: len(sequence)] = sequence
            inputs = {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64)}
            kinds = {
                each.name: each.type[len("tensor(") : -1] for each in self._session.get_inputs()
            }
            self._session.run(
                None, {name: inputs[name].astype(kind) for name, kind in kinds.items()}
            )


@torch.no_grad()
def fp32_trunk(encoder: str, dataset: Dataset, layers: int) -> ActivationCache:
    """The frozen layers as transformers runs them, for short notes."""
    bert = BertModel.from_pretrained(encoder, num_hidden_layers=layers).eval()
    windows = [reading.windows[0] for reading in dataset.readings]
    outputs = {}
    for length in set(map(len, windows)):
        alike = [case for case, window in enumerate(windows) if len(window) == length]
        ids = torch.tensor(np.array([windows[case] for case in alike]), dtype=torch.int64)
        outputs.update(zip(alike, bert(ids).last_hidden_state.numpy(), strict=True))
    return ActivationCache(map(outputs.get, range(len(windows))), dataset.readings, io.BytesIO())


class TfIdf:
    """Words and word pairs, beside any features, in a logistic regression tuned by 3-fold CV."""

    def __init__(self, cases: Sequence[Case], features: Sequence[str] = ()) -> None:
        self._features = features
        columns = [(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), 0)]
        if features:
            numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
            columns.append((numbers, slice(1, None)))
        pipeline = make_pipeline(
            make_column_transformer(*columns), LogisticRegression(max_iter=500)
        )
        search = GridSearchCV(pipeline, {"logisticregression__C": [1, 3, 10, 30]}, cv=3)
        self._model = search.fit(self._rows(cases), [case.label for case in cases])

    def scores(self, cases: Sequence[Case]) -> np.ndarray:
        """Log probabilities, with the classes sorted."""
        return self._model.predict_log_proba(self._rows(cases))

    def right(self, cases: Sequence[Case]) -> np.ndarray:
        return self._model.predict(self._rows(cases)) == np.array([case.label for case in cases])

    def _rows(self, cases: Sequence[Case]) -> np.ndarray:
        def number(value: object) -> float:
            return value if isinstance(value, int | float) else np.nan

        rows = [
            [case.note.text, *(number(case.note.attributes[name]) for name in self._features)]
            for case in cases
        ]
        return np.array(rows, dtype=object)
