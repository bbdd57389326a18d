"""The encoder's top layers in torch, which is the part that fine-tuning changes."""

import math

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from classifier.manifest import Architecture
from classifier.network.encoder import Weights
from classifier.training.activation_cache import States


class Top:
    """The last `layers` layers, on a GPU if there is one. `graph` serves the same arithmetic."""

    def __init__(self, weights: Weights, architecture: Architecture, layers: int) -> None:
        depth = architecture.depth
        self._architecture = architecture
        self._layers = [f"encoder.layer.{index}." for index in range(depth - layers, depth)]
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._dropout = 0.0
        self.parameters = {
            name: torch.tensor(weight, device=self._device, requires_grad=True)
            for name, weight in weights.items()
            if name.startswith(tuple(self._layers))
        }

    def summarise(self, states: States, dropout: float = 0.0) -> Tensor:
        """For each note, its first token after the last layer, and its mean token before it."""
        self._dropout = dropout
        vectors, window_lengths, note_lengths = (each.to(self._device) for each in states)
        for layer in self._layers[:-1]:
            vectors = self._layer(vectors, window_lengths, layer)
        notes, present = _pad(vectors, note_lengths)
        mean = notes.sum(dim=1) / note_lengths[:, None]
        return torch.cat([self._last_layer(notes, present, self._layers[-1]), mean], dim=1).cpu()

    def _layer(self, vectors: Tensor, window_lengths: Tensor, layer: str) -> Tensor:
        projections = []
        for part in ("query", "key", "value"):
            windows, present = _pad(
                self._dense(vectors, f"{layer}attention.self.{part}"), window_lengths
            )
            projections.append(
                windows.view(*present.shape, self._architecture.heads, -1).transpose(1, 2)
            )
        query, key, value = projections
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernels' gradients vary from run to run
            mask = present[:, None, None]
            context = functional.scaled_dot_product_attention(query, key, value, mask)
        return self._feed_forward(vectors, context.transpose(1, 2).flatten(2)[present], layer)

    def _last_layer(self, notes: Tensor, present: Tensor, layer: str) -> Tensor:
        """The first token's output, with its attention spanning all the windows of its note.

        With one query, the key matrix can be applied to the query and the value matrix to the
        attended mean. No token is then projected, and the layer costs about one token's work.
        """
        size, attention = self._architecture, f"{layer}attention.self"
        keys, values = (
            self.parameters[f"{attention}.{part}.weight"].view(size.heads, -1, size.width)
            for part in ("key", "value")
        )
        first = notes[:, 0]
        query = self._dense(first, f"{attention}.query").view(len(notes), size.heads, -1)
        probes = torch.einsum("nhd,hdw->nhw", query / math.sqrt(query.shape[2]), keys)
        scores = (probes @ notes.mT).masked_fill(~present[:, None], -math.inf)
        context = torch.einsum("nhw,hdw->nhd", scores.softmax(dim=2) @ notes, values).flatten(1)
        context = context + self.parameters[f"{attention}.value.bias"]
        return self._feed_forward(first, context, layer)

    def _feed_forward(self, vectors: Tensor, context: Tensor, layer: str) -> Tensor:
        vectors = self._add_and_norm(vectors, context, f"{layer}attention.output")
        inner = functional.gelu(self._dense(vectors, f"{layer}intermediate.dense"))
        return self._add_and_norm(vectors, inner, f"{layer}output")

    def _add_and_norm(self, vectors: Tensor, change: Tensor, name: str) -> Tensor:
        return functional.layer_norm(
            vectors + functional.dropout(self._dense(change, f"{name}.dense"), self._dropout),
            (self._architecture.width,),
            self.parameters[f"{name}.LayerNorm.weight"],
            self.parameters[f"{name}.LayerNorm.bias"],
            self._architecture.norm_epsilon,
        )

    def _dense(self, rows: Tensor, name: str) -> Tensor:
        weight, bias = self.parameters[f"{name}.weight"], self.parameters[f"{name}.bias"]
        return functional.linear(rows, weight, bias)


def _pad(rows: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Runs of rows side by side, filled out with zeros, and which places are real."""
    present = torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]
    padded = rows.new_zeros(present.numel(), rows.shape[1])
    padded = padded.index_copy(0, present.flatten().nonzero()[:, 0], rows)
    return padded.view(*present.shape, -1), present
