"""Checks that includes in src/ point downwards, and that vendors stay in their folders."""
import pathlib
import re
import sys

LAYERS = ["base", "trace", "thread", "order", "dev", "stream", "memory", "diagnostics", "queue",
          "event", "loop", "runtime"]
VENDORS = {"cuda": "cuda", "hip": r"\bhip", "opencl": "opencl", "ascend": r"ascend|\bacl",
           "xpu": r"\bxpu"}

faults = []
for path in sorted(pathlib.Path("src").rglob("*.[ch]")):
    text = path.read_text()
    for folder in re.findall(r'#include "(\w+)/', text):
        if LAYERS.index(folder) > LAYERS.index(path.parts[1]):
            faults.append(f"{path} includes {folder}/, which lies above it")
    for vendor, pattern in VENDORS.items():
        if vendor not in path.parts and re.search(pattern, text, re.IGNORECASE):
            faults.append(f"{path} names {vendor}")
sys.exit("\n".join(faults) or None)
