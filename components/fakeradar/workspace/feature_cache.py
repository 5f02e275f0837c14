"""Cache exact features, so that calibration, evaluation, the agreement check and the gate embed each clip once."""

import dbm.sqlite3
import hashlib
import sqlite3
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fakeradar.common.errors import FakeRadarError
from fakeradar.common.files import compute_fingerprint
from fakeradar.models.network import Network, create_scorer
from fakeradar.models.scoring import FaceScorer, Features
from fakeradar.workspace.code_hash import hash_code
from fakeradar.workspace.paths import FEATURE_CACHE, Workspace


def create_cached_scorer(workspace: Workspace, network: Network) -> FaceScorer:
    """Return the exact scorer of `network`, with features cached by weights, network code and pixels."""
    scorer = create_scorer(network)
    if not network.mean.is_cpu:  # a GPU embeds a clip about as fast as the host hashes it
        return scorer
    path = workspace.state_directory / FEATURE_CACHE / f"{_compute_network_fingerprint(network)}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)

    def embed_clips(clips: NDArray[np.uint8]) -> Features:
        keys = [hashlib.sha256(clip.tobytes()).digest() for clip in clips]
        try:
            with dbm.sqlite3.open(path, "c") as cache:
                # Rounding depends on the batch size, so a partly cached batch is embedded whole.
                if not all(key in cache for key in keys):
                    for key, features in zip(keys, scorer.embed(clips), strict=True):
                        cache.setdefault(key, features.tobytes())
                rows = [np.frombuffer(cache[key], np.float32) for key in keys]
        except (dbm.sqlite3.error, sqlite3.Error) as error:
            raise FakeRadarError(f"Cannot use the feature cache {path}: {error}. It is safe to delete.") from error
        return np.stack(rows).reshape(*clips.shape[:2], -1)

    return replace(scorer, embed=embed_clips)


def _compute_network_fingerprint(network: Network) -> str:
    digests = {name: hashlib.sha256(t.numpy().tobytes()).hexdigest() for name, t in network.state_dict().items()}
    return compute_fingerprint(digests, network.settings.model_dump(mode="json"), hash_code("models.network"))
