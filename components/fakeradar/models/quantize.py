"""Quantize a vision transformer to int8.

A few of CLIP's activation channels have a far wider range than the rest, and a per-tensor scale would erase the low-
amplitude forgery signal. Each channel therefore gets its own offset and step, folded into the weights. Attention, the
residual stream, class-token-only layers and the most sensitive layers stay in float32.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from safetensors.numpy import save
from torch import Tensor, nn

from fakeradar.common.progress import track_progress
from fakeradar.models.int8 import ENCODER_FILE, HEAD_FILE, create_int8_scorer, get_max_weight_bits
from fakeradar.models.network import Network, to_input_tensor
from fakeradar.models.rounding import round_weights
from fakeradar.models.scoring import compute_forgery_logit

_FLOAT_FRACTION = 0.35  # of the multiplications; more lowers both the error and the speedup
_SENSITIVITY_FRAMES = 16
_COVARIANCE_TOKEN_STRIDE = 4


class _ActivationStatistics(NamedTuple):
    mean: Tensor
    covariance: Tensor
    below: Tensor
    above: Tensor
    """With `below`, each channel's range on either side of its mean."""


class _ActivationObserver:
    """Accumulates the statistics of one layer's input."""

    def __init__(self, layer: nn.Linear) -> None:
        self._seen: list[Tensor] = []
        self._products, self._row_count = torch.zeros(layer.in_features, layer.in_features), 0
        self.has_patches = True
        self.hook = layer.register_forward_pre_hook(self._record_input)

    def _record_input(self, _layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        rows, self.has_patches = inputs[0].flatten(0, -2), inputs[0].shape[-2] > 1
        self._seen.append(torch.stack([rows.amin(dim=0), rows.amax(dim=0), rows.mean(dim=0)]))
        # Centered on the first batch's mean, which approximates the overall mean and avoids cancellation.
        sample = inputs[0][..., ::_COVARIANCE_TOKEN_STRIDE, :].flatten(0, -2) - self._seen[0][2]
        self._products.addmm_(sample.T, sample)
        self._row_count += len(sample)

    def get_statistics(self) -> _ActivationStatistics:
        lows, highs, means = torch.stack(self._seen).unbind(dim=1)
        mean = means.mean(dim=0)
        below, above = mean - lows.amin(dim=0), highs.amax(dim=0) - mean
        # Clamp each range to at least the median, in case the calibration clips underestimate it.
        ranges = [side.clamp(min=side.median().clamp(min=1e-6)) for side in (below, above)]
        return _ActivationStatistics(mean, self._products / self._row_count, *ranges)


class Int8Linear(nn.Module):
    """A linear layer that OpenVINO runs as one integer matmul: x becomes (x − low) / step, rounded to 0..255."""

    def __init__(self, layer: nn.Linear, statistics: _ActivationStatistics) -> None:
        super().__init__()
        self.has_vnni = get_max_weight_bits() == 8
        mean, covariance, below, above = statistics
        step = _compute_steps(layer.weight, covariance.diagonal(), below + above)
        low = mean - 255 * step * below / (below + above)
        self.gain, self.offset = 1 / step, -low / step
        self.scale = _compute_row_scales(layer.weight * step)
        self.weight = round_weights(layer.weight * step / self.scale, covariance / step.outer(step), _get_max_level())
        # Bias correction: the mean input gives exactly the float32 output.
        self.bias = layer(mean) - F.linear((mean - low) / step, self.weight.float() * self.scale)

    def forward(self, inputs: Tensor) -> Tensor:
        """[clips, frames, tokens, width] to the same shape, with the layer's output width."""
        levels = torch.fake_quantize_per_tensor_affine(inputs * self.gain + self.offset, 1.0, 0, 0, 255)
        if self.has_vnni:
            return F.linear(levels, self.weight.float() * self.scale, self.bias)
        # With AVX2 alone, OpenVINO's int8 matmul is no faster than float32, and its 1×1 convolution is twice as fast.
        kernel = self.weight[..., None, None].float() * self.scale[..., None, None]
        image = levels.flatten(0, -2)[None, :, None].movedim(-1, 1)
        # The reshape pins the row-major layout. Without it, OpenVINO physically transposes every output.
        return F.conv2d(image, kernel, self.bias).movedim(1, -1).reshape(*inputs.shape[:-1], -1)


def _get_max_level() -> int:
    return (1 << get_max_weight_bits() - 1) - 1


def _compute_row_scales(weight: Tensor) -> Tensor:
    return weight.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / _get_max_level()


def _compute_steps(weight: Tensor, variance: Tensor, span: Tensor) -> Tensor:
    """Return per-channel steps by SmoothQuant, at the exponent that minimizes the quantization noise."""
    energy = weight.square().sum(dim=0).clamp(min=1e-12)

    def compute_noise(step: Tensor) -> float:
        of_weights = _compute_row_scales(weight * step).square().sum() * (variance / step.square()).sum()
        return float((step.square() * energy).sum() + of_weights)

    shapes = (span**exponent / energy ** ((1 - exponent) / 2) for exponent in (0.5, 0.6, 0.7, 0.8, 0.9))
    return min((shape * (span / shape).max() / 255 for shape in shapes), key=compute_noise)


class _PixelEncoder(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network.embed_frames(to_input_tensor(pixels))


@torch.enable_grad()
def _estimate_sensitivity(
    encoder: _PixelEncoder, quantized_layers: dict[str, Int8Linear], clips: Sequence[NDArray[np.uint8]]
) -> dict[str, float]:
    """Estimate, to first order, the logit variance that quantizing each layer alone adds."""
    noise = dict.fromkeys(quantized_layers, 0.0)

    def attach_gradient_hook(name: str, _layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        error = quantized_layers[name](inputs[0].detach()).detach() - output.detach()

        def accumulate_noise(gradient: Tensor) -> None:
            noise[name] += float((gradient * error).sum(dim=-1).square().sum())

        output.requires_grad_().register_hook(accumulate_noise)

    with ExitStack() as hooks:
        for name in quantized_layers:
            hooks.enter_context(encoder.get_submodule(name).register_forward_hook(partial(attach_gradient_hook, name)))
        for clip in track_progress(clips, "Finding sensitive layers"):
            logits = encoder.network.head(encoder(torch.from_numpy(clip[None])).mean(dim=1))
            compute_forgery_logit(logits, torch.logsumexp).backward()
    return noise


def _select_layers_to_quantize(noise: dict[str, float], sizes: dict[str, int]) -> list[str]:
    """Return all layers except those with the highest `noise` per size, up to _FLOAT_FRACTION."""
    names = sorted(noise, key=lambda name: noise[name] / sizes[name], reverse=True)
    fractions = np.cumsum([sizes[name] for name in names]) / sum(sizes.values())
    return [name for name, fraction in zip(names, fractions, strict=True) if fraction > _FLOAT_FRACTION]


@torch.no_grad()
def write_quantized_model(directory: Path, network: Network, clips: Sequence[NDArray[np.uint8]]) -> None:
    """Quantize `network` into `directory`, calibrating on training `clips`, each [frames, 224, 224, RGB]."""
    import openvino

    encoder = _PixelEncoder(deepcopy(network).cpu()).eval().requires_grad_(False)
    layers = {n: layer for n, layer in encoder.named_modules() if isinstance(layer, nn.Linear) and "blocks" in n}
    observers = {name: _ActivationObserver(layer) for name, layer in layers.items()}
    batches = (torch.from_numpy(clip[None]) for clip in track_progress(clips, "Measuring activations"))
    exact = np.concatenate([encoder(batch) for batch in batches])
    for observer in observers.values():
        observer.hook.remove()
    names = track_progress([name for name in layers if observers[name].has_patches], "Rounding weights")
    quantized_layers = {name: Int8Linear(layers[name], observers.pop(name).get_statistics()) for name in names}
    clip_count = max(2, _SENSITIVITY_FRAMES // network.settings.frames)
    noise = _estimate_sensitivity(encoder, quantized_layers, clips[:clip_count])
    sizes = {name: layer.weight.numel() for name, layer in quantized_layers.items()}
    for name in _select_layers_to_quantize(noise, sizes):
        encoder.set_submodule(name, quantized_layers[name])
    example = torch.from_numpy(clips[0][None])
    converted = openvino.convert_model(torch.export.export(encoder, (example,)), input=[example.shape])
    directory.mkdir()
    openvino.save_model(converted, directory / ENCODER_FILE, compress_to_fp16=False)
    head = {name: tensor.cpu().numpy() for name, tensor in network.head.state_dict().items()}
    (directory / HEAD_FILE).write_bytes(save(head))
    # Fold the features' mean quantization error into the head's bias.
    features = create_int8_scorer(directory, network.settings.frames).embed(np.stack(clips))
    mean_error = (features - exact).mean(axis=(0, 1))
    (directory / HEAD_FILE).write_bytes(save(head | {"bias": head["bias"] - head["weight"] @ mean_error}))
