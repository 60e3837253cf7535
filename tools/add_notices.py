"""Usage: tools/add_notices.py WHEEL OUT_FOLDER

Writes the wheel again with the copyright notice of each library that auditwheel has copied into it,
since their licences ask that of whoever passes the wheel on. The notices are Debian's.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def package_of(copy: Path) -> str:
    """auditwheel puts a hash into the name, after its first part."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", copy.name, count=1)
    found = subprocess.run(["dpkg-query", "--search", f"*/{name}"], capture_output=True, text=True)
    if found.returncode != 0:
        sys.exit(f"No installed package has {name}, so its licence is not known.")
    return found.stdout.partition(":")[0]


def main() -> None:
    wheel, out = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        tool = [sys.executable, "-m", "wheel"]
        subprocess.run([*tool, "unpack", wheel, "--dest", scratch], check=True)
        (root,) = Path(scratch).iterdir()
        (metadata,) = root.glob("*.dist-info")
        notices = metadata / "licenses"
        # Debian's notices leave the common licences to this folder.
        shutil.copytree("/usr/share/common-licenses", notices / "common-licenses")
        for package in set(map(package_of, root.glob("*.libs/*"))):
            shutil.copy(f"/usr/share/doc/{package}/copyright", notices / f"{package}.txt")
        subprocess.run([*tool, "pack", root, "--dest-dir", out], check=True)


if __name__ == "__main__":
    main()
