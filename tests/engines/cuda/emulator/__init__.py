"""An emulated GPU: the real kernel sources, compiled for the CPU behind a stand-in for the driver library."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

from engines import cuda

KERNELS = Path(cuda.__file__).with_name("kernels")


class State(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_long)
        for name in (
            *("present", "version", "memory_left"),
            *("allocations", "launches", "graph_launches", "bytes_up", "bytes_down"),
        )
    )


def install(folder):
    """Build the library and load it, so that whatever asks for libcuda.so.1 gets it."""
    sources = sorted(KERNELS.glob("*.cu"))
    names = [name for source in sources for name in re.findall(r"^KERNEL (\w+)", source.read_text(), re.MULTILINE)]
    includes = "".join(f'#include "{source}"\n' for source in sources)
    table = ", ".join(f'{{"{name}", wrap({name})}}' for name in names)
    (folder / "all_kernels.h").write_text(f"{includes}static std::map<std::string, Kernel> kernels = {{{table}}};\n")
    library, source = folder / "libcuda.so.1", Path(__file__).with_name("libcuda.cpp")
    flags = ["-std=c++20", "-O1", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
    subprocess.run(["g++", *flags, "-Wl,-Bsymbolic", f"-I{folder}", source, "-o", library], check=True)
    return ctypes.CDLL(str(library), os.RTLD_GLOBAL)
