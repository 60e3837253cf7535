"""Turns a play whose speeches start with a line "NAME:" into a table of speaker and speech.

python examples/speeches.py input.txt > speeches.csv
hansa train speeches.csv --client-column speaker --text speech --model lstm
"""

import csv
import re
import sys
from pathlib import Path

table = csv.writer(sys.stdout, lineterminator="\n")
table.writerow(["speaker", "speech"])
for block in re.split(r"\n{2,}", Path(sys.argv[1]).read_text(encoding="utf-8").strip("\n")):
    speaker, _, speech = block.partition("\n")
    if speech:
        table.writerow([speaker.removesuffix(":"), speech])
