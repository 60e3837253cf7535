"""Writes the tutorial's table of patients. Every row is made up, from a fixed seed.

python3 examples/patients.py > patients.csv          # both hospitals
python3 examples/patients.py north > north.csv       # only that hospital's rows
"""

import csv
import random
import sys

# Each hospital's number of patients, and the youngest and oldest age.
HOSPITALS = {"north": (400, 20, 70), "south": (200, 45, 90)}

# Only `random()` is used, because Python promises the same numbers from it in every version.
draw = random.Random(0).random
table = csv.writer(sys.stdout, lineterminator="\n")
table.writerow(["patient_id", "hospital", "age", "sex", "smoker", "pressure", "outcome"])
for hospital, (count, youngest, oldest) in HOSPITALS.items():
    for number in range(count):
        age = round(youngest + (oldest - youngest) * draw())
        sex = "female" if draw() < 0.5 else "male"
        smoker = "yes" if draw() < 0.3 else "no"
        pressure = round(80 + age / 2 + 25 * (draw() + draw()))
        risk = (age - 55) / 15 + (pressure - 130) / 15 + (smoker == "yes")
        outcome = "ill" if risk + 3 * (draw() - draw()) > 0.8 else "well"
        measured = pressure if draw() < 0.9 else ""
        row = [f"fake-{hospital}-{number:03}", hospital, age, sex, smoker, measured, outcome]
        if hospital in (sys.argv[1:] or HOSPITALS):
            table.writerow(row)
