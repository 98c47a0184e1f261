"""Print an executed notebook's cells and their text output."""

import sys

import nbformat

for cell in nbformat.read(sys.argv[1], as_version=4).cells:
    if cell.cell_type == "code":
        print("\n>>>", cell.source.partition("\n")[0])
        for output in cell.outputs:
            text = output.get("text") or output.get("data", {}).get("text/plain", "")
            print(text.rstrip())
print(f"\nThe executed notebook is {sys.argv[1]}.")
