"""Print each benchmark's rows as a Markdown table. Run it on a quiet machine."""

import argparse
from pathlib import Path

from benchmarks import accelerator, duplicates, method, scaling, videos
from fakeradar.rendering.markdown import format_markdown_table

REQUIRED_OPTIONS = {
    videos.benchmark_extraction: ["videos"],
    videos.benchmark_prediction: ["videos", "model"],
    videos.benchmark_model_alone: ["videos", "model"],
    videos.benchmark_still: ["videos", "model"],
    videos.benchmark_serving: ["videos", "model"],
    videos.benchmark_start_up: ["videos", "model"],
    method.benchmark_outliers: [],
    method.benchmark_probing: [],
    scaling.benchmark_scaling: [],
    duplicates.search_duplicates: [],
    accelerator.benchmark_gpu: [],
}

parser = argparse.ArgumentParser("benchmarks", description=__doc__)
parser.add_argument("--videos", nargs="+", type=lambda path: str(Path(path).resolve()), help="HD videos with faces")
parser.add_argument("--model", type=lambda path: Path(path).resolve(), help="a directory from `fakeradar export`")
parser.add_argument(
    "--only", nargs="+", choices=[benchmark.__name__.removeprefix("benchmark_") for benchmark in REQUIRED_OPTIONS]
)
options = parser.parse_args()

print(format_markdown_table(("Work", "FakeRadar", "Against", "Its time", "Ratio", ""), []))
for benchmark, needs in REQUIRED_OPTIONS.items():
    benchmark_name = benchmark.__name__.removeprefix("benchmark_")
    if options.only and benchmark_name not in options.only:
        continue
    if missing := [f"--{name}" for name in needs if not getattr(options, name)]:
        print(f"| {benchmark_name} | | | | | not run: it needs {' and '.join(missing)} |")
        continue
    for row in benchmark(options):
        print(f"| {' | '.join(row.format_cells())} |", flush=True)
