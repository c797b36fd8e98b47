"""Runs every benchmark, or those named, each in a process of its own.

python tests/benchmarks [NAME]...
"""

import subprocess
import sys
from pathlib import Path

scripts = {
    path.stem: path
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
    if "\ndef main(" in path.read_text("utf-8")
}
if unknown := set(sys.argv[1:]) - set(scripts):
    sys.exit(f"Unknown: {', '.join(unknown)}. There are: {', '.join(scripts)}.")
failed = []
for name in sys.argv[1:] or scripts:
    print(f"\n{name}", flush=True)
    if subprocess.run([sys.executable, scripts[name]]).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
