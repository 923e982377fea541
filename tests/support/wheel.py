"""A package that can be installed without an index. `python wheel.py FOLDER` puts it into the test image."""

import sys
import zipfile
from pathlib import Path

FILES = {
    "gosling.py": "SOUND = 'honk'\n",
    "gosling-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: gosling\nVersion: 1\n",
    "gosling-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "gosling-1.dist-info/RECORD": "",
}


def write(folder):
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "gosling-1-py3-none-any.whl", "w") as wheel:
        for path, content in FILES.items():
            wheel.writestr(path, content)
    return folder


if __name__ == "__main__":
    write(Path(sys.argv[1]))
