"""Extract videos in parallel, in worker processes that isolate decoder crashes."""

import os
import signal
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import Pipe
from pathlib import Path

from fakeradar.common.environment import read_environment
from fakeradar.common.errors import FakeRadarError
from fakeradar.faces.buffer import StreamBuffer, start_buffered_stream
from fakeradar.faces.records import Extracted, Extraction, StreamItem, collect_stream, replay_stream
from fakeradar.faces.settings import ExtractSettings
from fakeradar.video.hints import make_absolute
from fakeradar.video.types import CROP_SIZE

_BUFFER_BYTES = 32 * 2**20
_STALL_SECONDS = 5.0
# Results are ordered and a video takes as long as dozens of stills, so a shorter queue leaves workers idle.
_PREFETCH_PER_WORKER = 12

# The package may have come with a logged model instead of being installed.
_LAUNCH = "import runpy, sys; sys.path.insert(0, sys.argv.pop()); runpy.run_module(sys.argv.pop(), {}, '__main__')"


def count_cpus() -> int:
    return os.process_cpu_count() or 1


def map_ordered[Item, Result](
    submit: Callable[[Item], Callable[[], Result]], items: Iterable[Item], prefetch_count: int
) -> Iterator[Result]:
    """Yield results in the order of `items`, with at most `prefetch_count` pending to bound memory."""
    pending: deque[Callable[[], Result]] = deque()
    for item in items:
        pending.append(submit(item))
        if len(pending) > prefetch_count:
            yield pending.popleft()()
    while pending:
        yield pending.popleft()()


class Worker:
    """An extraction subprocess. multiprocessing is avoided because it would re-import the user's `__main__`."""

    def __init__(self, settings: ExtractSettings, weights: bytes) -> None:
        self._setup = (settings, weights)
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        if self.process is None or self.process.poll() is not None:
            self._pipe, child_pipe = Pipe()
            package_parent = str(Path(__file__).parents[2])
            with child_pipe:
                process = subprocess.Popen(
                    [
                        sys.executable,
                        "-Pc",
                        _LAUNCH,
                        str(child_pipe.fileno()),
                        "fakeradar.faces.worker",
                        package_parent,
                    ],
                    pass_fds=[child_pipe.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                )
            self._ready = False
            self._finalizer = weakref.finalize(self, _kill_process, process)
            self.process = process
            self._pipe.send(self._setup)
        return self.process

    def stop(self) -> None:
        """Kill the process, if any. The next request starts another."""
        if self.process:
            self.process = None
            self._finalizer()

    def stream(
        self, path: str, threads: int = 1, is_cancelled: Callable[[], bool] = lambda: False
    ) -> Generator[StreamItem]:
        """The process is killed if the iterator is closed or `is_cancelled` returns True before the record."""
        timeout = read_environment().video_timeout
        try:
            process, record = self.start(), None
        except BaseException:
            self.stop()  # the process may not have received its settings
            raise
        try:
            self._ready = self._ready or bool(self._pipe.recv())
            self._pipe.send((make_absolute(path), threads, timeout))
            while not isinstance(message := self._pipe.recv(), Extraction):
                if is_cancelled():
                    return
                if message is not None:  # None is a heartbeat
                    yield message
            record = message
        except (EOFError, OSError) as error:
            code = process.wait()
            if not self._ready:
                raise FakeRadarError(f"The extraction process could not start (exit code {code}).") from error
            cause = f"the decoder crashed (exit code {code})"
            if code == -signal.SIGALRM:
                cause = f"decoding made no progress for {timeout} s (FAKERADAR_VIDEO_TIMEOUT)"
            record = Extraction(error=cause, retry=True)
        finally:
            if record is None:  # also after KeyboardInterrupt: pending messages would be read as the next video's
                self.stop()
        yield record

    def extract(self, path: str, threads: int = 1) -> Extracted:
        return collect_stream(self.stream(path, threads))


def _kill_process(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


class ExtractionPool:
    """Local workers, or a Ray cluster if FAKERADAR_RAY_ADDRESS is set. Thread-safe."""

    def __init__(self, settings: ExtractSettings, weights: bytes, workers: int | None = None) -> None:
        self._setup = (settings, weights)
        self._size = read_environment().workers or workers or min(count_cpus(), 16)
        self._slots = threading.Semaphore(self._size)
        self._lock = threading.Lock()
        self._workers = [Worker(settings, weights) for _ in range(self._size)]
        self._idle = self._workers[::-1]

    def warm_up(self) -> None:
        """Start one worker, so that its detector loads concurrently with the caller's model."""
        self._workers[0].start()

    def stream(
        self, path: str, threads: int | None = None, is_cancelled: Callable[[], bool] = lambda: False
    ) -> Iterator[StreamItem]:
        """A `ClipCrop` for each clip as it is cut, then the `Extraction`. Dropping the iterator cancels the work.

        So does `is_cancelled` returning True, even while the consumer is blocked. The record then has `error` set.
        """

        def produce_items(buffer: StreamBuffer) -> None:
            def should_stop() -> bool:
                return buffer.is_cancelled() or is_cancelled()

            record = None
            with self._lease_worker() as worker:
                items = () if should_stop() else worker.stream(path, thread_count, should_stop)
                for item in items:
                    if isinstance(item, Extraction):
                        record = item
                    elif not buffer.put(item, _STALL_SECONDS):
                        # The consumer has stalled, and may be waiting for another stream of this pool.
                        self._slots.release()
                        buffer.put(item, None)
                        self._slots.acquire()
            # After the lease ends, so that the consumer's next stream reuses the worker.
            buffer.put(record or Extraction(error="cancelled", retry=True), None)

        thread_count = threads or min(count_cpus(), 4)
        clip_bytes = self._setup[0].frames * CROP_SIZE**2 * 3
        return start_buffered_stream(produce_items, max(2, _BUFFER_BYTES // clip_bytes))

    def stream_many(self, paths: Iterable[str]) -> Iterator[Iterator[StreamItem]]:
        """One `stream` a path, in order. The next paths are extracted ahead, each into a bounded buffer."""
        if read_environment().ray_address:
            yield from map(replay_stream, self.map(paths))
            return
        pending: deque[Iterator[StreamItem]] = deque()
        for path in paths:
            pending.append(self.stream(path, 1))
            if len(pending) >= max(2, self._size):
                yield pending.popleft()
        while pending:
            yield pending.popleft()

    def extract(self, path: str, threads: int | None = None) -> Extracted:
        with self._lease_worker() as worker:
            return worker.extract(path, threads or min(count_cpus(), 4))

    def map(self, paths: Iterable[str]) -> Iterator[Extracted]:
        if address := read_environment().ray_address:
            from fakeradar.faces.cluster import connect_to_cluster

            submit, slots = connect_to_cluster(address, partial(Worker, *self._setup), self._setup[0].key)
            yield from map_ordered(submit, paths, 2 * slots)
            return
        threads, prefetch_count = ThreadPoolExecutor(self._size), _PREFETCH_PER_WORKER * self._size
        try:
            yield from map_ordered(lambda path: threads.submit(self.extract, path, 1).result, paths, prefetch_count)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        for worker in list(self._workers):
            worker.stop()

    @contextmanager
    def _lease_worker(self) -> Iterator[Worker]:
        """A stalled stream keeps its worker and releases its slot, so the pool can temporarily exceed its size."""
        with self._slots:
            with self._lock:
                if not self._idle:
                    self._workers.append(Worker(*self._setup))
                    self._idle.append(self._workers[-1])
                worker = self._idle.pop()
            try:
                yield worker
            finally:
                with self._lock:
                    if len(self._idle) < self._size:
                        self._idle.append(worker)
                    else:
                        self._workers.remove(worker)
                        worker.stop()
