"""Times an adapter against its library alone, checks the answers, and reports the targets.

python benchmarks/adapters.py scipy newsgroups20.npz pbmc_facs.npz
python benchmarks/adapters.py torch rmat-18 uniform-1000-1000-1 --device cuda
"""

import argparse
import importlib
import os
import statistics
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any


def load(name: str, device: str) -> Any:
    import scipy.sparse
    import torch

    import matrices

    if Path(name).is_file():
        return scipy.sparse.csr_array(scipy.sparse.load_npz(name))
    pattern = matrices.generate(name, device)
    parts = torch.rand(pattern.nnz), pattern.indices, pattern.indptr
    return scipy.sparse.csr_array(tuple(part.cpu().numpy() for part in parts), pattern.shape)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("adapter", choices=["scipy", "torch", "dask"])
    parser.add_argument("matrices", nargs="+", help=".npz files, or names for matrices.generate")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", message="Sparse|Maximum number of iter|Sending large graph")
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    # The libraries are imported only now, since they read the environment as they load.
    suite = importlib.import_module(f"adapter_suites.{options.adapter}")

    ratios = defaultdict(list)
    for name in options.matrices:
        for group, case, ours, peer in suite.measure(load(name, options.device), options.device):
            ratios[group].append(peer / ours)
            times = f"{ours * 1e3:9.3f} ms against {peer * 1e3:9.3f} {peer / ours:6.2f}x"
            print(f"{Path(name).stem:<22}{group:<19}{case:<24}{times}", flush=True)
    for group, values in ratios.items():
        mean, target = statistics.geometric_mean(values), suite.TARGETS.get(group)
        verdict = f"; target {target}x {'met' if mean >= target else 'MISSED'}" if target else ""
        print(f"{group}: {mean:.2f}x over {len(values)} cases, worst {min(values):.2f}x{verdict}")


if __name__ == "__main__":
    main()
