"""Time densitas beside its peers: `python -m benchmarks [AREA ...]`, where each area is a file under jobs/."""

import argparse
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Timing, measure

AREAS = sorted(path.stem for path in Path(__file__).with_name("jobs").glob("*.py"))


def row(timing: Timing) -> str:
    job = timing.job
    verdict = "results differ" if not timing.agreed else "met" if timing.ratio >= job.target else "short"
    times = f"{timing.ours:.3g} | {job.peer_name} | {timing.peer:.3g}"
    return f"| {job.name} | {times} | {timing.ratio:.1f}x | {job.target:g}x, {verdict} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(AREAS))
    parser.add_argument("--match", default="", help="only the jobs whose name holds this text")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for area in options.areas or AREAS:
        for job in import_module(f"benchmarks.jobs.{area}").jobs():
            if options.match in job.name:
                print(row(measure(job)), flush=True)


main()
