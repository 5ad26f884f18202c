"""Fused recurrent layers and their gradients."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from nodediff.torch.decompositions.table import decomposes, gradients

_RELU_RNN, _TANH_RNN, _LSTM, _GRU = range(4)


def _cell(mode: int, x: Tensor, state: Tensor, hidden: Tensor, cell: Any) -> tuple[Tensor, Any]:
    """`x` and `state` are the products with the input and with the hidden state."""
    if mode == _LSTM:
        enter, forget, new, leave = (x + state).chunk(4, -1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
        return leave.sigmoid() * cell.tanh(), cell
    if mode == _GRU:
        (x_reset, x_update, x_new), (reset, update, new) = x.chunk(3, -1), state.chunk(3, -1)
        new = (x_new + (x_reset + reset).sigmoid() * new).tanh()
        return new + (x_update + update).sigmoid() * (hidden - new), cell
    return (x + state).relu() if mode == _RELU_RNN else (x + state).tanh(), cell


def _recur(mode: int, x: Tensor, weights: Sequence[Tensor], hidden: Tensor, cell: Any, backwards: bool) -> Any:
    biases = weights[2:] or (None, None)
    steps, outputs = functional.linear(x, weights[0], biases[0]).unbind(0), []
    for step in steps[::-1] if backwards else steps:
        hidden, cell = _cell(mode, step, functional.linear(hidden, weights[1], biases[1]), hidden, cell)
        outputs.append(hidden)
    return torch.stack(outputs[::-1] if backwards else outputs), hidden, cell


@decomposes("mkldnn_rnn_layer")
def _rnn_layer(x: Tensor, *more: Any) -> Any:
    hidden, cell, backwards, _, mode, _, _, has_biases = more[4:12]
    return _recur(mode, x, more[: 4 if has_biases else 2], hidden, cell, backwards)


@decomposes("_cudnn_rnn")
def _cudnn_rnn(x: Tensor, weights: Sequence[Tensor], each: int, _: Any, hidden: Tensor, cell: Any, *more: Any) -> Any:
    mode, _, projection, layers, batch_first, dropout, training, both, packed, _ = more
    if projection or packed or (dropout and training):
        return NotImplemented
    x, ends = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        for i in range(layer * (1 + both), (layer + 1) * (1 + both)):
            own = weights[i * each : (i + 1) * each]
            ends.append(_recur(mode, x, own, hidden[i], cell if cell is None else cell[i], both and i % 2 == 1))
        x = torch.cat([end[0] for end in ends[-1 - both :]], -1)
    cells = torch.stack([end[2] for end in ends]) if mode == _LSTM else None
    return x.transpose(0, 1) if batch_first else x, torch.stack([end[1] for end in ends]), cells


@decomposes("mkldnn_rnn_layer_backward")
def _rnn_layer_backward(*values: Any) -> Any:
    backwards, mode, _, _, has_biases = values[13:18]

    def forward(x: Tensor, *more: Tensor) -> Any:
        return _recur(mode, x, more[: 4 if has_biases else 2], more[4], more[5], backwards)

    found = gradients(forward, values[:7], values[10:13])
    return found if has_biases else [*found[:3], None, None, *found[5:]]


@decomposes("_cudnn_rnn_backward")
def _cudnn_rnn_backward(x: Tensor, weights: Sequence[Tensor], each: int, _: Any, *more: Any) -> Any:
    settings = more[6:16]
    if settings[2] or settings[8] or (settings[5] and settings[6]):
        return NotImplemented

    def forward(x: Tensor, hidden: Tensor, cell: Any, *weights: Tensor) -> Any:
        return _cudnn_rnn(x, weights, each, None, hidden, cell, *settings)

    return gradients(forward, [x, *more[:2], *weights], more[3:6])
