"""What importing pysparsemm adds to importing NumPy, in new processes."""

import statistics
import subprocess
import sys

TARGET_MILLISECONDS, RUNS = 20, 11
PROGRAM = """
import time, numpy
start = time.perf_counter()
import pysparsemm
print(1000 * (time.perf_counter() - start))
"""

command = [sys.executable, "-P", "-c", PROGRAM]
median = statistics.median(float(subprocess.check_output(command)) for _ in range(RUNS))
verdict = "met" if median <= TARGET_MILLISECONDS else "MISSED"
print(f"import: {median:.1f} ms, the median of {RUNS}; target {TARGET_MILLISECONDS} ms {verdict}")
