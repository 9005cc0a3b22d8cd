"""A real Prometheus on loopback."""

import json
import urllib.parse
from pathlib import Path
from typing import Any

from tests.support.processes import Daemon, Word, fetch


class Prometheus(Daemon):
    def __init__(self, log: Path, *flags: Word) -> None:
        super().__init__(log, ["prometheus", *flags, "--web.listen-address=127.0.0.1:0"])
        self.address = self.wait_for(r'Listening on"? address=(127\.0\.0\.1:[1-9]\d*)').group(1)
        self.wait_for("Server is ready")

    @classmethod
    def configured(cls, folder: Path, config: dict[str, Any], seconds: int = 1) -> Prometheus:
        """It evaluates each second, whatever the configuration says. A scrape gets `seconds`."""
        pace = dict.fromkeys(["scrape_interval", "scrape_timeout"], f"{seconds}s")
        pace["evaluation_interval"] = "1s"
        (path := folder / "prometheus.yml").write_text(json.dumps(config | {"global": pace}))
        return cls(
            folder / "prometheus.log",
            f"--config.file={path}",
            f"--storage.tsdb.path={folder / 'tsdb'}",
        )

    def api(self, path: str, **arguments: str) -> Any:
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(arguments)}"
        return json.loads(fetch(url))["data"]

    def values(self, query: str) -> list[float]:
        return [float(series["value"][1]) for series in self.api("query", query=query)["result"]]

    def labels(self, query: str, *names: str) -> set[tuple[str, ...]]:
        found = self.api("query", query=query)["result"]
        return {tuple(series["metric"].get(name, "") for name in names) for series in found}
