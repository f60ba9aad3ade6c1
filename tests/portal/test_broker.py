import contextlib
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

from kombu import Connection, Queue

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


def test_a_message_wakes_a_consumer_that_would_not_look_again_by_itself(settings, tmp_path, monkeypatch):
    settings.REDIS_URL = ""
    monkeypatch.setenv("SKERRY_HOME", str(tmp_path))
    monkeypatch.setattr(broker, "QUIET_SECONDS", 3600)
    options = broker.celery_settings()["broker_transport_options"]
    sender, receiver = (Connection(transport=broker.Transport, transport_options=options) for _ in range(2))
    received = []

    with receiver.Consumer(Queue("q"), on_message=received.append, no_ack=True):
        threading.Timer(0.05, sender.Producer().publish, ["hello"], {"routing_key": "q"}).start()
        while not received:
            receiver.drain_events()

    assert [message.body for message in received] == [b"hello"]
