"""Run the `sh` and `python` blocks of Markdown pages, each page in a fresh folder.

Blocks that set up or test the project itself are fenced as `console`, and are not run.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

RUNNERS = {"sh": ["sh", "-euc"], "python": [sys.executable, "-c"]}
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

for page in map(Path, sys.argv[1:]):
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)
    if not blocks:
        sys.exit(f"{page} has no examples")
    with tempfile.TemporaryDirectory() as folder:
        for language, code in blocks:
            print(f"\n{page}:\n{code}", flush=True)
            subprocess.run(
                [*RUNNERS[language], code], cwd=folder, env=os.environ | {"PATH": PATH}, check=True
            )
