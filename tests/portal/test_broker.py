import contextlib
import queue
from concurrent.futures import ThreadPoolExecutor

from kombu import Connection

from portal import broker


def test_no_message_is_lost_or_doubled_between_several_publishers_and_consumers(
    settings, tmp_path, monkeypatch
):
    settings.REDIS_URL = ""
    monkeypatch.setenv("SKERRY_HOME", str(tmp_path))
    options = broker.celery_settings()["broker_transport_options"]
    received = []

    def channel():
        return Connection(transport=broker.Transport, transport_options=options).channel()

    def publish(numbers):
        sender = channel()
        for number in numbers:
            sender._put("q", {"n": number})

    def consume():
        receiver = channel()
        while not all(publisher.done() for publisher in publishers) or receiver._size("q"):
            with contextlib.suppress(queue.Empty):
                received.append(receiver._get("q")["n"])

    with ThreadPoolExecutor(4) as pool:
        publishers = [pool.submit(publish, range(start, 1000, 2)) for start in (0, 1)]
        consumers = [pool.submit(consume) for _ in range(2)]

    assert [task.exception() for task in publishers + consumers] == [None] * 4
    assert sorted(received) == list(range(1000))
