"""Our torch layers and our ONNX graph, each against transformers' own BERT."""

import io

import numpy as np
import onnx
import pytest
import torch
from transformers import BertModel, BertTokenizer

from classifier.network.top_layers import Top
from classifier.serving.onnx_graph import trunk_graph
from classifier.serving.onnx_runtime import Engine
from classifier.training.activation_cache import States, cache_trunk
from tests.models import synthetic_cases

TEXTS = [case.note.text for case in synthetic_cases(6, seed=1)]


@pytest.fixture(scope="module")
def reference(encoder_folder):
    """For each text, the embeddings and each layer's output."""
    bert = BertModel.from_pretrained(encoder_folder)
    tokenizer = BertTokenizer.from_pretrained(encoder_folder)
    with torch.no_grad():
        outputs = [
            bert(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
            for text in TEXTS
        ]
    return [torch.cat(output.hidden_states) for output in outputs]


@pytest.mark.parametrize("layers", [1, 2])
def test_the_top_gives_what_bert_gives_for_the_first_token(encoder, reference, layers):
    lengths = torch.tensor([each.shape[1] for each in reference])
    states = States(torch.cat([each[3 - layers] for each in reference]), lengths, lengths)
    summaries = Top(encoder.weights, encoder.architecture, layers).summarise(states)
    expected = torch.stack([torch.cat([each[3, 0], each[2].mean(dim=0)]) for each in reference])
    torch.testing.assert_close(summaries, expected, atol=1e-4, rtol=1e-4)


def test_the_cached_8_bit_trunk_stays_close_to_bert(encoder, reference):
    trunk = Engine(trunk_graph(encoder.weights, encoder.architecture, 3), threads=1)
    cache = cache_trunk(trunk, list(map(encoder.reader.read, TEXTS)), io.BytesIO(), lambda *_: None)
    order = [4, 0, 5]
    expected = torch.cat([reference[index][3] for index in order])
    assert torch.cosine_similarity(cache.states(order).vectors, expected).min() > 0.98


def test_no_pair_of_products_can_overflow_16_bits_on_a_cpu_without_vnni(model_folder):
    constants = onnx.load(model_folder / "model.onnx").graph.initializer
    weights = [each for each in map(onnx.numpy_helper.to_array, constants) if each.dtype == np.int8]
    assert 2 * 255 * max(np.abs(each.astype(int)).max() for each in weights) < 2**15
