"""A folder's results in one small file, without any cloud. Unpacked, it can be rendered, and its jobs continued."""

import csv
import dataclasses
import io
import zipfile
from pathlib import Path

from ggjax.evaluation.folders import SAMPLES, SUMMARY, replacing
from ggjax.reproduction import plan
from ggjax.reproduction.results import Clouds

_WHOLE = (plan.SETUP, "done/**/*.json", "studies/**/*.json", f"runs/*/*/{SUMMARY}")


def pack(out: Path, target: Path) -> None:
    """Writes the ZIP file. Of each cloud it keeps only the figures that the tables use."""
    with replacing(target) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for path in sorted(path for pattern in _WHOLE for path in out.glob(pattern)):
            archive.write(path, path.relative_to(out))
            if path.name == SUMMARY:
                samples = path.with_name(SAMPLES)
                archive.writestr(samples.relative_to(out).as_posix(), _figures(samples))


def _figures(samples: Path) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, [field.name for field in dataclasses.fields(Clouds)], extrasaction="ignore")
    writer.writeheader()
    with samples.open(encoding="utf-8", newline="") as file:
        writer.writerows(csv.DictReader(file))
    return text.getvalue()
