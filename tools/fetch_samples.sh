#!/bin/sh
# Usage: tools/fetch_samples.sh PIP FOLDER
# Unpacks packages that come with workbooks and with files that Stata, SPSS and SAS wrote, for
# tests/commands/test_sample_files.py. Nothing is installed.
set -eu
pip=$(realpath --no-symlinks "$1")
mkdir -p "$2/packages"
cd "$2/packages"

apt-get download -qq pspp r-cran-foreign r-cran-haven r-cran-openxlsx r-cran-readstata13 r-cran-readxl
for package in *.deb; do dpkg-deb --extract "$package" ..; done

# This is the last release of pandas whose wheel has its test files.
"$pip" download --quiet --no-deps --only-binary :all: --python-version 3.6 --abi cp36m \
  --platform manylinux1_x86_64 pandas==0.22.0
python3 -m zipfile --extract pandas-*.whl ..
