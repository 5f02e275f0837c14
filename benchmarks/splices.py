"""Splice three seconds of each fake into three minutes of real clips, and report what the model makes of them."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import fakeradar
from fakeradar.inference.predictor import Predictor
from fakeradar.video.encode import FRAME_RATE, write_video
from fakeradar.video.playback import render_frames
from fakeradar.video.source import open_video
from fakeradar.video.types import Pixels

FRAME_SIZE = (854, 480)
FAKE_SECONDS, REAL_SECONDS = 3, 180


def read_frames(path: str, duration: float = REAL_SECONDS) -> Iterator[Pixels]:
    """Yield the first `duration` seconds of `path` at FRAME_RATE, padded to FRAME_SIZE."""
    for pixels in render_frames(open_video(path, threads=2)[0], 0, duration, 2 * max(FRAME_SIZE)):
        yield np.asarray(ImageOps.pad(Image.fromarray(pixels), FRAME_SIZE))


def evaluate_splices(predictor: Predictor, reals: list[str], fakes: list[str], count: int, directory: Path) -> None:
    """Print a line for each of the first `count` of `fakes` whose excerpt alone is called fake."""
    background = np.lib.format.open_memmap(
        directory / "real.npy", "w+", np.uint8, (REAL_SECONDS * FRAME_RATE, *FRAME_SIZE[::-1], 3)
    )
    for index, frame in zip(range(len(background)), chain.from_iterable(map(read_frames, cycle(reals))), strict=False):
        background[index] = frame
    rng, video = np.random.default_rng(0), directory / "video.mp4"
    for fake in fakes:
        excerpt = list(read_frames(fake, FAKE_SECONDS))
        write_video(video, excerpt, preset="ultrafast")
        if predictor.predict(video).verdict != "fake":
            continue
        split = int(rng.integers(len(background)))
        write_video(video, chain(background[:split], excerpt, background[split:]), preset="ultrafast")
        result, start = predictor.predict(video), split / FRAME_RATE
        segments = sorted(result.segments, key=lambda segment: -segment.score)
        ranks = [rank for rank, s in enumerate(segments, 1) if s.start < start + FAKE_SECONDS and start < s.end]
        print(f"{Path(fake).name}: {result.verdict}, placed by the segments ranked {ranks} of {len(segments)}")
        if not (count := count - 1):
            break
    write_video(video, background, preset="ultrafast")
    result = predictor.predict(video)
    print(f"With no splice: {result.verdict}, {len(result.segments)} segments")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--real", nargs="+", required=True)
    parser.add_argument("--fake", nargs="+", required=True)
    parser.add_argument("--count", type=int, default=8)
    options = parser.parse_args()
    with closing(fakeradar.load(options.model)) as model, tempfile.TemporaryDirectory() as temporary_directory:
        evaluate_splices(model, options.real, options.fake, options.count, Path(temporary_directory))
