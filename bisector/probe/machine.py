"""The machine that the evidence was gathered on."""

import platform
import re
from contextlib import suppress
from pathlib import Path


def describe_hardware() -> tuple[str, str]:
    """Name the CPU and the system."""
    cpu, system = platform.machine(), platform.system()
    with suppress(OSError):
        facts = Path("/proc/cpuinfo").read_text()
        if model := re.search(r"^model name\s*: (.*)", facts, re.MULTILINE):
            # Vectorised libraries choose their code, and so their bugs, by these.
            vectors = [n for f, n in (("avx512f", "AVX-512"), ("avx2", "AVX2")) if f" {f}" in facts]
            cpu = model[1] + (f" with {vectors[0]}" if vectors else "")
        system = platform.freedesktop_os_release().get("PRETTY_NAME", system)
    return cpu, f"{system}, {' '.join(platform.libc_ver())}".strip(", ")
