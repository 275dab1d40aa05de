"""Every kind gives the same bits on every instruction set."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__

from scripts.platforms.smoke import digests

NUMPY_EXTRAS = " ".join(name for name in __cpu_dispatch__ if __cpu_features__[name])
PLAINEST = {
    "NUMBA_CPU_NAME": "generic",
    "NPY_DISABLE_CPU_FEATURES": NUMPY_EXTRAS,
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX2,-FMA,-FMA4,-AVX",
}
"""The kernels, numpy and the C library all choose their code by the processor."""
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt"}


def test_every_processor_gives_the_same_bits():
    others = [PLAINEST, AVX2] if platform.machine() == "x86_64" and __cpu_features__["AVX2"] else [PLAINEST]
    program = "import json; from scripts.platforms.smoke import digests; print(json.dumps(digests()))"
    started = [
        subprocess.Popen(
            [sys.executable, "-c", program],
            env=os.environ | other,
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
        )
        for other in others
    ]
    assert [json.loads(process.communicate()[0]) for process in started] == [digests()] * len(others)
