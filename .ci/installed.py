"""Tries the evaldsl that is installed beside this Python, without its extras, in the folder named."""

import subprocess
import sys
import sysconfig
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
INSTALLED = Path(sysconfig.get_path("purelib"))
FOLDER = Path(sys.argv[1])


def evaldsl(*arguments: str, code: int = 0) -> str:
    ran = subprocess.run([Path(sys.executable).with_name("evaldsl"), *arguments], capture_output=True, text=True)
    assert ran.returncode == code, f"evaldsl {' '.join(arguments)}: {ran.returncode}\n{ran.stdout}{ran.stderr}"
    return ran.stdout + ran.stderr


tracked = subprocess.check_output(["git", "ls-files", "evaldsl", "backends"], cwd=CHECKOUT, text=True).split()
left_out = [name for name in tracked if not (INSTALLED / name.replace("backends/", "evaldsl_backends/", 1)).is_file()]
assert not left_out, f"not installed: {left_out}"
assert not [name for name in ("grammar", "backends", "specs", "tests") if (INSTALLED / name).exists()]

evaldsl("init", str(FOLDER))
assert "12 scored" in evaldsl("run", str(FOLDER), "--out", str(FOLDER / "report.html"))
assert "no errors" in evaldsl("check", str(CHECKOUT / "specs"))
assert "[local]" in evaldsl("run", str(CHECKOUT / "specs" / "quickstart"), "--store", str(FOLDER / "store"), code=2)
print(f"{FOLDER}: the installed command works")
