import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakeradar.registry.promotion import run_promotion_gate
from fakeradar.registry.register import register_model
from fakeradar.rendering.tables import read_table
from fakeradar.training.settings import TrainSettings
from fakeradar.training.synthesis import synthesize_fake
from tests.support import make_dataset, make_workspace, run_stages


@given(st.integers(0, 999))
def test_resynthesis_repaints_the_whole_crop_alike_in_every_frame(seed):
    frame = np.random.default_rng(0).integers(110, 146, (1, 64, 64, 3), np.uint8)
    repainted = synthesize_fake(frame.repeat(2, axis=0), TrainSettings(resynthesis=0.1), seed)
    changes = np.abs(repainted[0].astype(int) - frame[0])
    np.testing.assert_array_equal(repainted[0], repainted[1])
    assert min(changes[:16, :16].mean(), changes[24:40, 24:40].mean()) > 0
    assert repainted.mean() == pytest.approx(frame.mean(), abs=1)


@pytest.mark.parametrize(("clip_count", "expected"), [(80, 10), (100_000, 300)])
def test_length_follows_the_data_up_to_the_budget(clip_count, expected):
    assert TrainSettings(epochs=5, max_steps=1500, batch_size=8).count_epoch_steps(clip_count) == expected


@pytest.mark.slow
def test_real_videos_alone_get_through_the_gate_on_synthetic_fakes(tmp_path, capsys):
    directory = make_dataset(tmp_path / "ours", ["train"] * 6 + ["val"] * 4)
    read_table(directory / "manifest.csv").query("label == 'real'").to_csv(directory / "manifest.csv", index=False)
    floors = {"gate.min_auc": 0, "gate.min_decided": 0}  # the tiny backbone cannot learn synthetic fakes
    changes = {"train.self_blend": 0.1, "train.resynthesis": 0.1, "train.augment": ["degrade"]}
    workspace = make_workspace(tmp_path / "w", directory, changes | floors | {"train.steps_per_epoch": 3})
    (workspace / "dvc.lock").write_text("stages: {}")
    run_stages(workspace)
    outcome = run_promotion_gate(workspace, register_model(workspace))
    assert outcome.passed
    assert all(text in " ".join(outcome.reasons) for text in ("on 4 real and 4 fake videos", "synthetic fakes"))
    log = capsys.readouterr().err
    assert all(text in log for text in ("Training for 6 steps: about", "validated on synthetic fakes only"))
    assert "The real threshold rests on 4 fake validation videos" in log
