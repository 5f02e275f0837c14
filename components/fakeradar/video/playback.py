"""Render a video as a player shows it: upright, and at a constant frame rate."""

from collections.abc import Iterator
from itertools import batched

import numpy as np

from fakeradar.video.encode import FRAME_RATE
from fakeradar.video.geometry import Geometry
from fakeradar.video.source import VideoReader
from fakeradar.video.types import Pixels

_FRAMES_PER_WINDOW = 5


def render_frames(reader: VideoReader, start: float, duration: float, longer_side: int) -> Iterator[Pixels]:
    """Yield up to `duration` seconds from `start` at FRAME_RATE, with the even width and height that H.264 requires."""
    usable = reader.get_usable_indices()
    times = reader.times[usable]
    start = min(start, times[-1])
    sample_times = np.arange(start, min(start + duration, times[-1] + reader.frame_period), 1 / FRAME_RATE)
    indices = usable[(times.searchsorted(sample_times + 1e-3) - 1).clip(0)].tolist()
    for frames in reader.read_windows(list(batched(indices, _FRAMES_PER_WINDOW, strict=False))):
        for frame in filter(None, frames):
            (pixels,), _ = Geometry.from_frame(frame).render_reduced([frame], longer_side)
            yield np.ascontiguousarray(pixels[: pixels.shape[0] // 2 * 2, : pixels.shape[1] // 2 * 2])
