"""Checks the shape of src/: includes point downwards, no files depend on each other in a circle, a
header declares only what its own source file defines, and vendors stay in their folders."""
import graphlib
import pathlib
import re
import sys

LAYERS = ["base", "trace", "check", "thread", "order", "dev", "stream", "memory", "diagnostics",
          "queue", "event", "loop", "runtime"]
VENDORS = {"cuda": "cuda", "hip": r"\bhip", "opencl": "opencl", "ascend": r"ascend|\bacl",
           "xpu": r"\bxpu"}
FUNCTION = r"^(?!static|typedef|HQI_ALWAYS_INLINE)\w[\w *]*?\b(hqi_\w+)\([^;{]*"

faults = []
includes = {}
for path in sorted(pathlib.Path("src").rglob("*.[ch]")):
    text = path.read_text()
    module = str(path.relative_to("src").with_suffix(""))
    for other in re.findall(r'#include "(\w+/[\w/]+)\.h"', text):
        if LAYERS.index(other.split("/")[0]) > LAYERS.index(path.parts[1]):
            faults.append(f"{path} includes {other}.h, which lies above it")
        if other != module:
            includes.setdefault(module, set()).add(other)
    if path.suffix == ".h":
        source = path.with_suffix(".c")
        defined = re.findall(FUNCTION + "{", source.read_text() if source.exists() else "", re.M)
        for name in set(re.findall(FUNCTION + ";", text, re.M)) - set(defined):
            faults.append(f"{path} declares {name}, which {source.name} does not define")
    for vendor, pattern in VENDORS.items():
        if vendor not in path.parts and re.search(pattern, text, re.IGNORECASE):
            faults.append(f"{path} names {vendor}")
try:
    graphlib.TopologicalSorter(includes).prepare()
except graphlib.CycleError as cycle:
    faults.append(f"these depend on each other in a circle: {', '.join(cycle.args[1])}")
sys.exit("\n".join(faults) or None)
