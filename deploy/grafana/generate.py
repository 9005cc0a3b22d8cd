"""Writes the dashboards' JSON. `./dev dashboards` runs it."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana import cluster, fleet, itself, job

FOLDER = Path(__file__).parent / "dashboards"


def _in_plain_sight(part: dict[str, object]) -> dict[str, object]:
    """The SDK puts every link into a menu, and has no way to say otherwise."""
    return {key: value for key, value in part.items() if value != "inControlsMenu"}


def files() -> dict[Path, str]:
    texts = {}
    for module in fleet, job, itself, cluster:
        board = json.loads(JSONEncoder().encode(module.make().build()), object_hook=_in_plain_sight)
        for number, panel in enumerate(board["panels"], 1):
            panel["id"] = number
        texts[FOLDER / f"{board['uid']}.json"] = json.dumps(board, indent=1, sort_keys=True) + "\n"
    return texts


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
