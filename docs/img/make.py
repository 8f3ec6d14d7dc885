"""Draw the figures in the README and the manual: python docs/img/make.py"""

import os
import re
import shutil
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for page in (HERE.parents[1] / "README.md", HERE.parent / "manuscript.md"):
        exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), {})
    for picture in Path().glob("*.png"):
        shutil.copy(picture, HERE)
    os.chdir(HERE)
