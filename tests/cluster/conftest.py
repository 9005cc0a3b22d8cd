import pytest

from tests.support.certificates import Authority
from tests.support.kafka import JARS, Brokers, Shards


@pytest.fixture(scope="package")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"), "authority")


@pytest.fixture(scope="package")
def brokers(tmp_path_factory, authority):
    assert JARS.exists(), "./dev test installs Kafka"
    started = Brokers(tmp_path_factory.mktemp("kafka"), authority.issue("broker"))
    try:
        started.wait_until_whole()
        yield started
    finally:
        started.stop()


@pytest.fixture
def shards(tmp_path, brokers):
    """Not yet started."""
    made = Shards(tmp_path, brokers.bootstrap)
    yield made
    made.stop()
    for member in made.members:
        # pytest shows this if the test failed.
        print(f"--- {member.address}\n{member.text()[-3000:]}")
        assert "Sanitizer" not in member.text()
    if any(daemon.process.poll() is not None for daemon in brokers.daemons):
        brokers.wait_until_whole()
