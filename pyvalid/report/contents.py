"""The list of a report's own files, by which a later report in the same folder clears away what it replaces."""

import json
from collections.abc import Collection
from pathlib import Path

SUMMARY = "summary.json"
# A fit beside a report may have taken hours, and says itself how it was made.
_REMOVABLE = (".csv", ".png", ".svg", ".pdf", ".js")


def record(folder: Path) -> set[str]:
    """List a new report's files, with their sizes, in its summary. Give their names."""
    sizes = {path.name: path.stat().st_size for path in sorted(folder.iterdir()) if path.name != SUMMARY}
    if (path := folder / SUMMARY).exists():
        summary = json.loads(path.read_text(encoding="utf-8")) | {"files": sizes}
        path.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    return {*sizes}


def left_over(folder: Path, *, keep: Collection[str]) -> list[Path]:
    """The tables and figures that the report now in this folder lists, and that still have their listed size."""
    try:
        sizes = dict(json.loads((folder / SUMMARY).read_text(encoding="utf-8"))["files"])
        listed = [path for path in folder.iterdir() if path.name in sizes and path.suffix in _REMOVABLE]
        return [path for path in listed if path.name not in keep and path.stat().st_size == sizes[path.name]]
    except (OSError, ValueError, KeyError, TypeError):  # There is no report, or it is not one of ours.
        return []
