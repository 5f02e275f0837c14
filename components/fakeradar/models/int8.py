"""Run a quantized model with OpenVINO, without importing torch."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from fakeradar.common.errors import FakeRadarError
from fakeradar.models.scoring import FaceScorer, Features

ENCODER_FILE, HEAD_FILE = "encoder.xml", "head.safetensors"


def get_max_weight_bits() -> int:
    """Return 8 with VNNI, else 7: AVX2 adds pairs of products in 16 bits, which 8-bit weights can saturate."""
    return 8 if "_vnni" in _read_cpu_info() else 7


def get_int8_unsupported_reason(weight_bits: int = 7) -> str:
    """Return why a model with weights of `weight_bits` cannot run here, or ""."""
    if find_spec("openvino") is None:
        return "the `fast` extra is not installed"
    if "avx2" not in _read_cpu_info():
        return "it needs Linux on an x86 processor with AVX2"
    return "this processor has no VNNI" if weight_bits > get_max_weight_bits() else ""


@cache
def _read_cpu_info() -> str:
    return Path("/proc/cpuinfo").read_text() if os.path.exists("/proc/cpuinfo") else ""


def create_int8_scorer(directory: Path, frames: int) -> FaceScorer:
    import openvino

    # All but the int8 products stay in float32, so that the scores do not depend on the processor.
    options = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_HYPER_THREADING": True, "ENABLE_CPU_PINNING": False}
    options["NUM_STREAMS"] = 2  # two clips at once scale better than one clip over all threads
    try:
        model = openvino.Core().compile_model(directory / ENCODER_FILE, "CPU", options)
    except RuntimeError as error:
        raise FakeRadarError(f"OpenVINO could not load {directory / ENCODER_FILE}. Score with --exact.") from error

    def embed_clips(clips: NDArray[np.uint8]) -> Features:
        # Not an AsyncInferQueue: after a failed `start_async`, its `wait_all` blocks forever.
        requests = [model.create_infer_request() for _ in clips]
        for request, clip in zip(requests, clips, strict=True):
            request.start_async(np.ascontiguousarray(clip[None]))
        for request in requests:
            request.wait()
        return np.concatenate([request.get_output_tensor().data for request in requests])

    head = load_file(directory / HEAD_FILE)
    return FaceScorer(embed_clips, (head["weight"], head["bias"]), frames)
