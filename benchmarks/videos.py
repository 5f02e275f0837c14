"""Extraction and prediction."""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, check_call

import cv2
import httpx
import numpy as np
import torch

import fakeradar
from benchmarks import baseline
from benchmarks.timing import Row, measure_process, measure_seconds
from fakeradar.faces.boxes import compute_iou
from fakeradar.faces.extract import FaceExtractor
from fakeradar.faces.pool import ExtractionPool, count_cpus
from fakeradar.faces.retina import RetinaFace
from fakeradar.faces.settings import ExtractSettings
from fakeradar.faces.store import ClipStore
from fakeradar.faces.weights import load_detector_weights
from fakeradar.models.network import to_input_tensor
from fakeradar.models.storage import load_network
from fakeradar.video.sampling import plan_windows
from fakeradar.video.source import open_video
from fakeradar.workspace.dvc import get_subprocess_environment
from fakeradar_flows.servers import find_free_port, run_server


def _decode_video(path):
    reader, settings = open_video(path)[0], ExtractSettings()
    windows = plan_windows(reader.times, reader.frame_period, settings.clips, settings.frames)
    return sum(map(len, reader.read_windows(windows)))


def _measure_decoding(paths):
    """Measure decoding only, in processes as extraction does; threads would contend for the GIL."""
    with ProcessPoolExecutor(count_cpus()) as processes:
        list(processes.map(_decode_video, paths[: 2 * count_cpus()]))
        return measure_seconds(lambda: list(processes.map(_decode_video, paths)))


def _measure_extraction(paths):
    """Return the seconds and the records of extracting `paths` on all cores, after a warm-up."""
    settings, records = ExtractSettings(), []
    with closing(ExtractionPool(settings, load_detector_weights(settings.detector))) as pool:
        list(pool.map(paths[: 2 * count_cpus()]))
        return measure_seconds(lambda: records.extend(record for record, _ in pool.map(paths))), records


def benchmark_extraction(options):
    settings, paths, boxes = ExtractSettings(), options.videos, {}
    detector = RetinaFace(settings.detector, load_detector_weights(settings.detector), settings.confidence)
    decoding_seconds, (product_seconds, records) = _measure_decoding(paths), _measure_extraction(paths)

    def run_baseline(size):
        with tempfile.TemporaryDirectory() as directory:
            boxes[size] = [baseline.extract_faces(path, detector, settings, directory, size) for path in paths]

    full, resized = measure_seconds(lambda: run_baseline(None)), measure_seconds(lambda: run_baseline(640))
    overlaps = [
        compute_iou(np.array([clip.box]), per_frame[index]).max()
        for record, per_frame in zip(records, boxes[None], strict=True)
        for clip in (record.faces[0] if record.faces else [])
        for index in range(clip.start, clip.start + clip.length)
        if index in per_frame
    ]
    found = f"faces in {sum(bool(r.faces) for r in records)} videos against {sum(map(bool, boxes[None]))}"
    agreement = f"IoU mean {np.mean(overlaps):.3f}, {np.mean(np.array(overlaps) >= 0.85):.0%} of frames at 0.85 or more"
    task = f"Extract {len(paths)} videos"
    yield Row(task, product_seconds, "baseline", full, f"{found}; {agreement}")
    yield Row(task, product_seconds, "baseline, detecting at 640 px", resized)
    yield Row(task, product_seconds, "only decoding the frames needed", decoding_seconds)


def benchmark_prediction(options):
    model, paths = options.model, options.videos
    task = f"`predict`, {len(paths)} videos, cold"
    command = ("fakeradar", "predict", *paths, "--model", model, "--json")
    (product_seconds, memory), exact_seconds = measure_process(*command), measure_process(*command, "--exact")[0]
    for size, name in {0: "baseline", 640: "baseline, detecting at 640 px"}.items():
        baseline_seconds = measure_process(
            "python", "-m", "benchmarks.baseline", model, size, *paths, cwd=Path(__file__).parents[1]
        )[0]
        yield Row(task, product_seconds, name, baseline_seconds, f"peak {memory:,.0f} MB")
        yield Row(f"{task}, --exact", exact_seconds, name, baseline_seconds)


def benchmark_model_alone(options):
    import openvino

    with closing(fakeradar.load(options.model)) as predictor:
        frames = predictor.card.model.frames
        network = baseline.make_unoptimized(load_network(predictor.directory, predictor.card))
        face = predictor.pool.extract(options.videos[0])[1][0][:, :frames]
        product_seconds = measure_seconds(lambda: predictor.scorer.score_clips(face), 7)
    task, clips = f"The model alone, {len(face)} × {frames} frames", to_input_tensor(torch.from_numpy(face))
    with torch.no_grad():
        torch_seconds = measure_seconds(lambda: network(clips), 7)
        converted = openvino.convert_model(torch.export.export(network, (clips,)), input=[clips.shape])
    yield Row(task, product_seconds, "torch float32", torch_seconds, predictor.precision)
    compiled = openvino.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    pixels = clips.contiguous().numpy()
    yield Row(task, product_seconds, "OpenVINO float32", measure_seconds(lambda: compiled(pixels), 7))


def _measure_stored_bytes(path, frames):
    settings = ExtractSettings(frames=frames)
    with tempfile.TemporaryDirectory() as directory:
        extracted = FaceExtractor(settings, load_detector_weights(settings.detector))(path)
        ClipStore(Path(directory), settings.key).add("0" * 64, extracted)
        return sum(shard.stat().st_size for shard in Path(directory).iterdir())


def benchmark_still(options):
    """Compare the first video's first frame, saved as an image, with one frame of the video."""
    with tempfile.TemporaryDirectory() as directory, closing(fakeradar.load(options.model)) as predictor:
        cv2.imwrite(path := f"{directory}/still.png", cv2.VideoCapture(options.videos[0]).read()[1])
        sizes = [f"{_measure_stored_bytes(path, frames) / 1000:.0f} kB with {frames=}" for frames in (1, 12)]
        still, frame = predictor.pool.extract(path)[1][0], predictor.pool.extract(options.videos[0])[1][0][:1]
        seconds = [measure_seconds(partial(predictor.scorer.score_clips, clips), 7) for clips in (still, frame)]
    yield Row("The model on a still", seconds[0], "one clip of a video", seconds[1], f"stored in {', '.join(sizes)}")


def benchmark_serving(options):
    """Compare eight clients of a running server with `predict_many` on a loaded model."""
    port = find_free_port()
    url, program = f"http://127.0.0.1:{port}", str(Path(sys.executable).with_name("fakeradar"))

    def post_video(path):
        httpx.post(f"{url}/predict", files={"file": Path(path).read_bytes()}, timeout=600).raise_for_status()

    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(8) as clients:
        command = [program, "serve", "--model", str(options.model), "--port", str(port)]
        with run_server(command, f"{url}/health", Path(directory, "log")):
            list(clients.map(post_video, options.videos[:2]))
            served_seconds = measure_seconds(lambda: list(clients.map(post_video, options.videos)))
    with closing(fakeradar.load(options.model)) as predictor:
        list(predictor.predict_many(options.videos[:2]))
        direct_seconds = measure_seconds(lambda: list(predictor.predict_many(options.videos)))
    yield Row(f"`serve`, {len(options.videos)} videos, 8 clients", served_seconds, "`predict_many`", direct_seconds)


def benchmark_start_up(options):
    def measure_cold_start(*arguments):
        return measure_seconds(
            lambda: check_call(["fakeradar", *map(str, arguments)], env=get_subprocess_environment(), stdout=DEVNULL), 3
        )

    yield Row(
        "`predict`, one video, cold",
        measure_cold_start("predict", options.videos[0], "--model", options.model, "--json"),
    )
    yield Row("`fakeradar --help`", measure_cold_start("--help"))
