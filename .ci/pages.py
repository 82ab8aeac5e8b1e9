"""Compiles each block of C or C++ in the pages, and follows each link to a file or a heading."""
import pathlib
import re
import subprocess
import sys

COMPILE = ["cc", "-Iinclude", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-x", "c", "-"]
COMPILE_CXX = ["c++", "-std=c++20", *COMPILE[1:-2], "c++", "-"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


faults = []
for page in [*pathlib.Path().glob("*.md"), *pathlib.Path("docs").glob("*.md")]:
    text = page.read_text()
    for code in re.findall(r"^```c\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if subprocess.run(COMPILE, input=code, text=True).returncode != 0:
            faults.append(f"{page}: a block of C does not compile")
    for code in re.findall(r"^```cpp\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if subprocess.run(COMPILE_CXX, input=code, text=True).returncode != 0:
            faults.append(f"{page}: a block of C++ does not compile")
    prose = re.sub(r"```.*?```|`.*?`", "", text, flags=re.DOTALL)  # a lambda looks like a link
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        if not target.exists() or anchor and anchor not in anchors(target):
            faults.append(f"{page}: no such place as {file}#{anchor}")
if pathlib.Path("examples/first.c").read_text() not in pathlib.Path("README.md").read_text():
    faults.append("README.md does not show examples/first.c as it is")
sys.exit("\n".join(faults) or None)
