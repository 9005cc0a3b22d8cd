"""The page behind the dashboards' link, in headless Chromium."""

import concurrent.futures
import http.server
import json
import re
import shutil
import socket
import threading
import urllib.error
import urllib.parse
from datetime import datetime

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.e2e.traces import trace, write
from tests.support.processes import ROOT, fetch, run

HOSTILE = """<img src=x onerror="window.broken=1"> '&amp;</title></td> """
HOSTILE += "<script>window.broken=1</script> é#?%2F+"
# It stands for Perfetto's UI, and like that one is deaf while it loads.
VIEWER = b"""<script>setTimeout(() => addEventListener("message", (event) => {
  if (event.data === "PING") event.source.postMessage("PONG", event.origin);
  const sent = event.data.perfetto;
  if (sent) window.received = {title: sent.title, text: new TextDecoder().decode(sent.buffer)};
}), 500)</script>"""


@pytest.fixture
def viewer():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(VIEWER)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])


def dashboard_link(collector, job, instant_ms):
    """The committed link, filled in as Grafana does."""
    board = json.loads((ROOT / "deploy/grafana/dashboards/steptrace-job.json").read_text())
    (panel,) = (panel for panel in board["panels"] if panel["title"] == "Step time")
    values = {
        "pages:raw": f"http://{collector.http}",
        "job:percentencode": urllib.parse.quote(job, safe=""),
        "__value.time": str(instant_ms),
    }
    return re.sub(
        r"\$\{(.*?)\}",
        lambda name: values[name[1]],
        panel["fieldConfig"]["defaults"]["links"][0]["url"],
    )


def first_cells(page):
    return [int(text) for text in page.locator(".steps td:first-child").all_inner_texts()]


def test_a_spike_leads_to_its_steps_and_the_slowest_to_perfetto(cluster, viewer, browser, tmp_path):
    access = tmp_path / "access"
    access.touch(0o600)
    access.write_text("read,write a-token-for-the-browser\n")
    (token := tmp_path / "token").touch(0o600)
    token.write_text("a-token-for-the-browser")
    collector = cluster.collector("--perfetto", viewer, "--access", access)
    where = "--token-file", token
    fault = "--fault", "input", "--fault-rank", 2, "--fault-step", 996
    run(
        "simulate",
        "--job",
        "vision/train",
        "--steps",
        1000,
        "--kernels",
        60,
        *fault,
        "--collector",
        collector.address,
        *where,
    )
    rows = collector.ask("steps", "vision/train", *where)

    def start_ms(row):
        return datetime.fromisoformat(row["start"]).timestamp() * 1000

    page = browser.new_page(http_credentials={"username": "", "password": token.read_text()})
    early = int(start_ms(rows[2000]))
    page.goto(dashboard_link(collector, "vision/train", early))
    then = [
        row for row in rows if early - 90_000 - row["duration_ns"] / 1e6 < start_ms(row) < early
    ]
    longest_first = dict.fromkeys(
        row["step"] for row in sorted(then, key=lambda row: -row["period_ns"])
    )
    assert first_cells(page) == list(longest_first)[:20]

    page.goto(dashboard_link(collector, "vision/train", int(start_ms(rows[-1])) + 5000))
    slowest = max(rows, key=lambda row: row["period_ns"])["step"]
    assert first_cells(page)[0] == slowest
    assert set(first_cells(page)[:5]) == set(range(996, 1001))
    page.screenshot(path=tmp_path / "steps.png", full_page=True)
    with page.expect_popup() as opened:
        page.get_by_role("button", name="Open rank 2 in Perfetto").click()
    received = opened.value.wait_for_function("window.received", polling=50).json_value()
    assert received["title"] == f"vision/train, step {slowest}, rank 2"
    exported = run(
        "export",
        "vision/train",
        "--steps",
        slowest,
        "--rank",
        2,
        "-o",
        "-",
        "--collector",
        collector.address,
        *where,
    )
    assert received["text"] == exported.stdout

    listed = first_cells(page)
    page.get_by_role("link", name=str(listed[-1]), exact=True).click()
    expect(page.get_by_role("heading", name=f"Step {listed[-1]}", exact=True)).to_be_visible()
    assert first_cells(page) == listed
    page.get_by_role("link", name="Earlier").click()
    assert max(first_cells(page)) < 996


def test_names_stay_text_and_a_failure_is_shown(cluster, viewer, browser):
    collector = cluster.collector("--perfetto", viewer)
    data = trace(0, range(1, 9)).replace(b'"gemm"', json.dumps(HOSTILE).encode())
    run(
        "import",
        write(cluster.folder / "t.json", data),
        "--job",
        HOSTILE,
        "--host",
        HOSTILE,
        "--collector",
        collector.address,
    )
    page = browser.new_page()
    page.goto(f"http://{collector.http}/")
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    assert page.title() == f"{HOSTILE} · steptrace"
    assert page.locator(".kernels code").first.inner_text() == HOSTILE
    assert HOSTILE in page.locator(".rank").inner_text()
    assert page.locator("img, body script").count() == 0
    assert page.evaluate("window.broken") is None
    with page.expect_popup() as opened:
        page.get_by_role("button", name="Open rank 0 in Perfetto").click()
    assert (
        opened.value.wait_for_function("window.received", polling=50)
        .json_value()["title"]
        .startswith(HOSTILE)
    )

    # The trace is years older than the moment at which it was scraped.
    page.goto(dashboard_link(collector, HOSTILE, 1_800_000_000_000))
    expect(page.locator(".note")).to_contain_text("No stored step lies in")
    assert sorted(first_cells(page)) == list(range(1, 9))
    run("delete", HOSTILE, "--yes", "--collector", collector.address)
    page.get_by_role("button", name="Open rank 0 in Perfetto").click()
    expect(page.get_by_role("alert")).to_contain_text("The collector cannot show this")


@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        ("steps", 400, "lacks job="),
        ("steps?job=trian", 404, "train"),
        ("steps?job=train&at=soon", 400, "at=soon is not a whole number"),
        ("steps?job=train&at=99999999999999999", 400, "is not a whole number from 0 to"),
        ("steps?job=train&at=1&span=0", 400, "span=0"),
        ("steps?job", 400, "KEY=VALUE"),
        ("timeline?job=train&attempt=1&rank=-1&step=1", 400, "rank=-1"),
        ("timeline?job=train&attempt=1&rank=0&step=7", 404, "train"),
    ],
)
def test_a_wrong_address_says_what_is_wrong(cluster, path, status, says):
    collector = cluster.collector()
    run("simulate", "--job", "train", "--steps", 2, "--collector", collector.address)
    with pytest.raises(urllib.error.HTTPError) as refusal:
        fetch(f"http://{collector.http}/{path}")
    assert (refusal.value.code, refusal.value.headers.get_content_type()) == (status, "text/plain")
    assert says in refusal.value.read().decode()


def test_a_gap_between_steps_is_found(cluster):
    collector = cluster.collector()
    file = write(cluster.folder / "t.json", trace(0, [1, 2, 3, 50, 51, 52, 99, 100]))
    run("import", file, "--job", "j", "--collector", collector.address)
    page = fetch(f"http://{collector.http}/steps?job=j")
    assert re.findall(r">(\d+)</a></td>", page)[:2] == ["99", "50"]
    assert "gap before it 234" in page


def test_a_job_with_only_a_log_has_a_page(cluster):
    collector = cluster.collector()
    log = write(
        cluster.folder / "a.log",
        b"loss = 0.5, step = 1 (2.0 sec)\nloss = 0.4, step = 2 (2.5 sec)\n",
    )
    run("import", log, "--job", "j", "--collector", collector.address)
    for query in "", "&at=1800000000000":
        assert "from a log" in fetch(f"http://{collector.http}/steps?job=j{query}")


def test_a_crowd_that_leaves_harms_neither_scrapes_nor_the_stop(cluster):
    collector = cluster.collector()
    run("simulate", "--job", "j", "--ranks", 32, "--kernels", 40, "--collector", collector.address)

    def ask_and_leave(_):
        with socket.create_connection(("127.0.0.1", int(collector.http.split(":")[1]))) as client:
            client.sendall(b"GET /steps?job=j HTTP/1.1\r\nHost: a\r\n\r\n")

    for _ in range(2):
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            list(pool.map(ask_and_leave, range(100)))
        assert "steptrace_step_duration_seconds" in collector.metrics()
    assert collector.stop() == 0
