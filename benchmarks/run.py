"""Times pysparsemm against its peers, checks every result, prints ratios and saves JSON.

    python benchmarks/run.py headline --matrices FOLDER
    python benchmarks/run.py all --device cuda --json gpu.json

Cases run in a child process, so that a crash or a hang costs one matrix and not the run.
"""

import argparse
import multiprocessing
import os
import re
import shlex
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from cases import OURS, Case, DenseCase, Suite
from report import Record, Results, problems, summary, worst
from suites import SUITES

MOST_CRASHES = 4
CASE_LIMIT_SECONDS = 90


class Job(NamedTuple):
    suite_name: str
    suite: Suite
    case: Case | DenseCase

    def new_record(self) -> Record:
        group = self.case.group if isinstance(self.case, DenseCase) else self.suite.group(self.case)
        return Record(self.suite_name, self.case.name, self.case.matrix, group)


def parse_arguments() -> argparse.Namespace:
    names = [f"{device} suites: {' '.join(suites([]))}" for device, suites in SUITES.items()]
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="\n".join(names), formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("suites", nargs="+", help='names of suites, "all", or "corners" for all of its parts')
    add("--device", choices=list(SUITES), default="cpu")
    add(
        "--matrices", type=Path, help="a folder of .npz or .mtx files, used with the generated ones"
    )
    add("--only", default="", help="a regular expression that a case's name must contain")
    add("--n", type=int, nargs="+", help="only these widths")
    add("--peers", nargs="*", help="only these of a suite's peers")
    add("--reuse", type=Path, help="time only pysparsemm, and take the peers from this JSON file")
    add("--json", type=Path, default=Path("benchmark.json"), help="where results are saved")
    add("--quiet", action="store_true", help="print only the summary")
    options = parser.parse_args()
    if unknown := set(options.suites) - {"all", "corners", *SUITES[options.device]([])}:
        parser.error(f"no suite {', '.join(unknown)} for {options.device}; see --help")
    paths = sorted(options.matrices.glob("*")) if options.matrices else []
    options.files = {path.stem: path for path in paths if path.suffix in (".npz", ".mtx")}
    if options.matrices and not options.files:
        parser.error(f"no .npz or .mtx file in {options.matrices}")
    return options


def plan(suites: dict[str, Suite], options: argparse.Namespace) -> list[Job]:
    """The chosen cases, ordered so that each matrix is made once."""
    jobs = [
        Job(name, suite, case)
        for name, suite in suites.items()
        for case in suite.cases
        if re.search(options.only, case.name) and case.n in (options.n or [case.n])
    ]
    order = list(dict.fromkeys(job.case.matrix for job in jobs))
    return sorted(
        jobs,
        key=lambda job: (
            sorted(job.suite.environment.items()),
            order.index(job.case.matrix),
            job.case.dtype,
        ),
    )


def work(jobs: Sequence[Job], options: argparse.Namespace, parent: Connection) -> None:
    """The child: sends the machine's description, then a record or None for each job."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    os.environ.update(jobs[0].suite.environment)
    warnings.filterwarnings("ignore", message="Sparse")
    # Imported only now, since the libraries read the environment as they load.
    import dense_calls
    import machine
    import measure

    bench = measure.Bench(options.device, options.files)
    parent.send(machine.describe(options.device))
    for job in jobs:
        peers = [p for p in job.suite.peers if options.peers is None or p in options.peers]
        record = job.new_record()
        libraries, kept = [OURS] if options.reuse else [OURS, *peers], True
        if isinstance(job.case, DenseCase):
            with measure.noting_failure(record, "case"):
                dense_calls.measure_dense(job.case, options.device, libraries, record)
        else:
            kept = bench.run(job.suite, job.case, libraries, record)
        try:
            bench.synchronize()
        except RuntimeError:
            sys.exit(f"{record.case} left the GPU unusable: {record.problems}")
        parent.send(record if kept else None)


def run_child(
    jobs: Sequence[Job], options: argparse.Namespace, results: Results
) -> Iterator[Record | None]:
    """Yields one item for each job, and stops early if the child dies or hangs."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=work, args=(jobs, options, sender))
    child.start()
    sender.close()
    try:
        results.machine = receiver.recv()
        for _ in jobs:
            if not receiver.poll(CASE_LIMIT_SECONDS):
                return
            yield receiver.recv()
    except EOFError:
        return
    finally:
        child.kill()
        child.join()


def run(jobs: list[Job], options: argparse.Namespace, results: Results) -> Iterator[Record]:
    """Yields records, removing each job from `jobs` as it ends."""
    crashes = 0
    while jobs and crashes < MOST_CRASHES:
        alike = [job for job in jobs if job.suite.environment == jobs[0].suite.environment]
        for record in run_child(list(alike), options, results):
            jobs.remove(alike.pop(0))
            if record:
                yield record
        if alike:
            crashes += 1
            record = alike[0].new_record()
            record.problems["case"] = "crashed or hung; the rest of its matrix was left out"
            jobs[:] = [job for job in jobs if job.case.matrix != record.matrix]
            yield record


def main() -> int:
    options = parse_arguments()
    suites = SUITES[options.device](list(options.files))
    if "all" not in options.suites:
        corners = [name for name in suites if name.startswith("corners-")]
        chosen = (corners if name == "corners" else [name] for name in options.suites)
        suites = {name: suites[name] for names in chosen for name in names}
    earlier = Results.load(options.reuse).records if options.reuse else []
    peer_times = {(record.suite, record.case): record.peers for record in earlier}
    results = Results(shlex.join(["python", *sys.argv]), options.device)
    jobs = plan(suites, options)
    total, start = len(jobs), time.monotonic()
    for record in run(jobs, options, results):
        record.seconds |= peer_times.get((record.suite, record.case), {})
        results.records.append(record)
        results.save(options.json)
        if not options.quiet:
            print(f"{total - len(jobs):3}/{total} {record.suite:<14} {record.line()}", flush=True)

    print("\n" + "; ".join(results.machine.values()))
    for name, suite in suites.items():
        records = [record for record in results.records if record.suite == name]
        failed = sum(record.failed for record in records)
        print(f"{name}: {len(records)} cases" + (f", {failed} FAILED" if failed else ""))
        for line in summary(records, suite.targets):
            print(line)
    if lines := list(worst([r for r in results.records if r.suite.startswith("corners-")])):
        print("The slowest corners:", *lines, sep="\n")
    if lines := list(problems(results.records)):
        print("Problems:", *lines, sep="\n")
    print(f"{time.monotonic() - start:.0f} s, {len(jobs)} cases not run; results in {options.json}")
    return int(bool(jobs) or any(record.failed for record in results.records))


if __name__ == "__main__":
    sys.exit(main())
