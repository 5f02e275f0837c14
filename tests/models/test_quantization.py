import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from fakeradar.models.card import ModelCard, QuantizationCheck
from fakeradar.models.int8 import ENCODER_FILE, create_int8_scorer, get_int8_unsupported_reason
from fakeradar.models.quantize import Int8Linear, _ActivationObserver, _select_layers_to_quantize, write_quantized_model
from fakeradar.models.rounding import round_weights
from fakeradar.models.storage import load_network
from fakeradar.registry.quantization import add_fast_scoring, check_score_agreement, sample_calibration_videos
from fakeradar.rendering.tables import read_table
from tests.support import invoke_cli, make_workspace, run_stages


@torch.no_grad()
@pytest.mark.parametrize(("cpu_flags", "max_weight"), [("avx2", 63), ("avx2 avx_vnni", 127)])
def test_a_wide_channel_does_not_erase_the_others(monkeypatch, cpu_flags, max_weight):
    monkeypatch.setattr("fakeradar.models.int8._read_cpu_info", lambda: cpu_flags)
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(64, 32), torch.randn(2, 1, 1, 4000, 64)
    inputs[..., 0] = 300 + 100 * inputs[..., 0]
    layer.weight[:, 0] /= 100
    observer = _ActivationObserver(layer)
    layer(inputs[0])
    observer.hook.remove()
    quantized = Int8Linear(layer, observer.get_statistics())
    step = inputs.abs().max() / 127
    one_scale = (layer((inputs[1] / step).round() * step) - layer(inputs[1])).std()
    assert (quantized(inputs[1]) - layer(inputs[1])).std() < one_scale / (20 * max_weight / 127)
    assert quantized.weight.abs().max() == max_weight


def round_by_elimination(weight, covariance, max_level):
    """Optimal Brain Quantization: round a column, update the others by the inverse Hessian, and eliminate it."""
    weight, inverse = (
        weight.copy(),
        np.linalg.inv(covariance + 0.1 * covariance.diagonal().mean() * np.eye(len(covariance))),
    )
    for index in np.argsort(-covariance.diagonal()):
        error = weight[:, index] - weight[:, index].round().clip(-max_level, max_level)
        weight -= np.outer(error, inverse[index]) / inverse[index, index]
        inverse -= np.outer(inverse[:, index], inverse[index]) / inverse[index, index]
    return weight.round()


@pytest.mark.parametrize("width", [1, 64, 150])
def test_weight_rounding_matches_the_reference_and_lowers_the_output_error(width):
    rng = np.random.default_rng(width)
    inputs = rng.normal(size=(500, 8)) @ rng.normal(size=(8, width)) + 0.3 * rng.normal(size=(500, width))
    weight, covariance = rng.uniform(-63, 63, (20, width)), inputs.T @ inputs / len(inputs)
    actual = round_weights(torch.tensor(weight), torch.tensor(covariance), 63).numpy()
    np.testing.assert_array_equal(actual, round_by_elimination(weight, covariance, 63))
    error, nearest_error = ((inputs @ (rounded - weight).T).std() for rounded in (actual, weight.round()))
    assert error <= nearest_error / (2 if width > 1 else 1)


def test_constant_inputs_round_to_the_nearest_level():
    assert round_weights(torch.tensor([[0.4, -1.6, 70.0]]), torch.zeros(3, 3), 63).tolist() == [[0, -2, 63]]


def test_a_large_data_set_does_not_fill_the_calibration_sample():
    rows = [("large", "real", "train")] * 50 + [("small", "real", "train"), ("small", "fake", "train")] * 2
    videos = pd.DataFrame([*rows, ("other", "real", "val")], columns=["dataset", "label", "split"])
    assert [*sample_calibration_videos(videos.assign(sha256=videos.index), 8)] == [0, 50, 51, 1, 52, 53, 2, 3]


def test_8_bit_weights_need_vnni(monkeypatch):
    pytest.importorskip("openvino")
    monkeypatch.setattr("fakeradar.models.int8._read_cpu_info", lambda: "avx2")
    assert [get_int8_unsupported_reason(bits) for bits in (7, 8)] == ["", "this processor has no VNNI"]


def test_the_layers_with_most_noise_for_their_size_stay_in_float():
    noise, sizes = {"large": 20, "small": 29, "tiny": 3, "quiet": 0}, {"large": 40, "small": 30, "tiny": 4, "quiet": 26}
    assert _select_layers_to_quantize(noise, sizes) == ["large", "quiet"]


@pytest.mark.parametrize(
    ("close", "far", "passed"),
    [(99, [0.051], True), (98, [0.051] * 2, False), (99, [], False), (98, [np.nan] * 2, False)],
)
def test_the_check_needs_99_percent_of_100_clips(close, far, passed):
    assert check_score_agreement(np.array([0.05] * close + far), "").passed == passed


def test_too_few_held_out_clips_mean_no_quantized_model(trained, tmp_path):
    add_fast_scoring(
        directory := shutil.copytree(trained / "model", tmp_path / "m", copy_function=shutil.copyfile), trained
    )
    assert not ModelCard.load(directory).fast.passed
    assert not (directory / "fast").exists()


@pytest.fixture(scope="module")
def quantized(released_model, tmp_path_factory):
    """A quantized model's directory, and the clips that it was calibrated on."""
    pytest.importorskip("openvino")
    card, directory = ModelCard.load(released_model), tmp_path_factory.mktemp("quantized") / "fast"
    clips = np.random.default_rng(0).integers(0, 255, (5, card.model.frames, 224, 224, 3), dtype=np.uint8)
    write_quantized_model(directory, load_network(released_model, card), list(clips))
    return directory, clips


@pytest.mark.slow
def test_the_quantized_model_exports_with_integer_layers_on_any_processor(quantized):
    import openvino

    operations = openvino.Core().read_model(quantized[0] / ENCODER_FILE).get_ops()
    assert "FakeQuantize" in {operation.get_type_name() for operation in operations}
    assert openvino.Type.i8 in [operation.get_output_element_type(0) for operation in operations]


@pytest.mark.slow
def test_int8_features_keep_their_order_in_a_batch_and_after_a_failed_batch(quantized):
    directory, clips = quantized
    embed = create_int8_scorer(directory, clips.shape[1]).embed
    expected = np.concatenate([embed(clip[None]) for clip in clips])
    assert len(np.unique(expected, axis=0)) == len(clips)
    for _ in range(10):
        with pytest.raises(RuntimeError):
            embed([clips[-1], clips[0, :, :100]])  # leaves the first request running
        assert np.array_equal(embed(clips), expected)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_a_precision_that_passed_is_the_default_and_exact_gives_evaluations_score(
    dataset, tmp_path, monkeypatch, precision
):
    if precision == "bfloat16":
        monkeypatch.setattr("fakeradar.registry.quantization.get_int8_unsupported_reason", lambda: "no VNNI")
    elif reason := get_int8_unsupported_reason():
        pytest.skip(reason)
    workspace = make_workspace(tmp_path / "w", dataset, {"extract.clips": 4, "extract.frames": 2})
    run_stages(workspace)
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: True)  # emulated where the processor lacks it
    add_fast_scoring(model := workspace / "model", workspace)
    card, row = ModelCard.load(model), read_table(workspace / "reports/scores.csv", numbers=["score"]).iloc[0]
    field = "fast" if precision == "int8" else "bfloat16"
    assert "100.0% of 108 held-out clips" in getattr(card, field).summary
    assert card.fast.validation == (card.validation if precision == "int8" else None)

    def run_predict(*options):
        result = json.loads(invoke_cli("predict", dataset / row.path, "--model", model, "--json", *options))
        return result["scored_by"], result["score"]

    exact, fast = run_predict("--exact"), run_predict()
    assert exact == ("exact", pytest.approx(row.score, abs=1e-6))
    assert fast == (precision, pytest.approx(row.score, abs=0.01))
    assert fast[1] != exact[1]
    card.model_copy(update={field: QuantizationCheck(passed=False, summary="")}).save(model)
    assert run_predict() == exact
