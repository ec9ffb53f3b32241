"""Results: their figures, their tables and their JSON file."""

import json
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cases import OURS, Target


def library_of(candidate: str) -> str:
    return candidate.partition("/")[0]


@dataclass
class Record:
    """The result of one case. `seconds` and `problems` are by candidate."""

    suite: str
    case: str
    matrix: str
    group: str
    seconds: dict[str, float] = field(default_factory=dict)
    costs: dict[str, float] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def peers(self) -> dict[str, float]:
        """The fastest candidate of each peer, the fastest first."""
        best: dict[str, str] = {}
        for name in sorted(self.seconds.keys() - {OURS}, key=self.seconds.__getitem__):
            best.setdefault(library_of(name), name)
        return {name: self.seconds[name] for name in best.values()}

    @property
    def figures(self) -> dict[str, float]:
        """More is better for "speedup", the fastest peer's time over ours; less for the rest."""
        if OURS not in self.seconds or not self.peers:
            return self.costs
        ours = self.seconds[OURS]
        shares = {f"time/{library_of(name)}": ours / t for name, t in self.peers.items()}
        return {"speedup": min(self.peers.values()) / ours, **self.costs, **shares}

    @property
    def failed(self) -> bool:
        return OURS not in self.seconds or "case" in self.problems

    def line(self) -> str:
        speedup = f"{self.figures['speedup']:6.2f}x" if "speedup" in self.figures else " " * 7
        ours = f"{self.seconds[OURS] * 1e6:9.1f} us" if OURS in self.seconds else "FAILED".rjust(12)
        rest = [f"{name} {t * 1e6:.1f}" for name, t in self.peers.items()]
        rest += [f"{name} {value:.3g}" for name, value in self.costs.items()]
        return f"{self.case:<42}{speedup}{ours}  {', '.join(rest)}"


@dataclass
class Results:
    command: str
    device: str
    machine: dict[str, str] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)

    def save(self, path: Path) -> None:
        partial = path.with_name(path.name + ".partial")
        partial.write_text(json.dumps(self, default=vars))
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        fields = json.loads(path.read_text())
        return cls(**fields | {"records": [Record(**record) for record in fields["records"]]})


def verdict(value: float, bound: float | None, figure: str) -> str:
    if bound is None:
        return f"{value:.2f}"
    met = value >= bound if figure == "speedup" else value <= bound
    return f"{value:.2f} ({'meets' if met else 'MISSES'} {bound:g})"


def summary(records: Sequence[Record], targets: Sequence[Target]) -> Iterator[str]:
    """Geometric mean and worst case of one suite, in all and by group."""
    bounds = {(target.figure, target.group): target for target in targets}
    groups = list(dict.fromkeys(record.group for record in records))
    main = targets[0].figure if targets else "speedup"
    costs = (name for record in records for name in record.costs)
    for figure in dict.fromkeys([main, *(target.figure for target in targets), *costs]):
        for group in ["all", *groups] if figure == main and len(groups) > 1 else ["all"]:
            values = {
                record.case: record.figures[figure]
                for record in records
                if group in ("all", record.group) and figure in record.figures
            }
            if not values:
                continue
            target = bounds.get((figure, group)) or bounds.get((figure, "each"), Target())
            mean = verdict(statistics.geometric_mean(values.values()), target.mean, figure)
            case = (min if figure == "speedup" else max)(values, key=values.__getitem__)
            worst = verdict(values[case], target.worst, figure)
            yield f"  {figure:<11}{group:<11} mean {mean:<19} worst {worst:<19} {case}"


def worst(records: Sequence[Record], most: int = 20) -> Iterator[str]:
    compared = [record for record in records if "speedup" in record.figures]
    for record in sorted(compared, key=lambda record: record.figures["speedup"])[:most]:
        yield f"  {record.suite:<19}{record.line()}"


def problems(records: Sequence[Record], most: int = 20) -> Iterator[str]:
    """What failed, with like failures counted together and ours first."""
    counts: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], str] = {}
    for record in records:
        for name, message in record.problems.items():
            kind = name, message[:24]
            counts[kind] += 1
            examples.setdefault(kind, f"{record.suite} {record.case}: {message[:160]}")
    for kind in sorted(counts, key=lambda kind: not kind[0].startswith(OURS))[:most]:
        yield f"  {kind[0]}, {counts[kind]} times, as in {examples[kind]}"
