"""Wake-ups between machines, through Celery on Redis.

A wake-up carries nothing and goes to every worker, since only a worker knows whether it has a free slot. Jobs
stay in the database, so a broker that is down or forgetful costs them only the wait for a worker's next look.
"""

import logging
import threading
from collections.abc import Callable
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from kombu.common import Broadcast

from cmdpkit_worker.retry import pausing_after

logger = logging.getLogger(__name__)

WAKE_TASK = "cmdpkit.wake"
SOCKET_SECONDS = 2


def start_publishing(broker_url: str) -> Callable[[], None]:
    """Returns a function that wakes the workers and never blocks. Calls that pile up become one message."""
    app = _celery_app(broker_url)
    wanted = threading.Event()

    def publish() -> None:
        wanted.wait()
        wanted.clear()
        # Celery leaves a broadcast's exchange undeclared, and Redis then takes it for a plain queue.
        app.send_task(WAKE_TASK, declare=[app.amqp.default_queue.exchange])

    # Connects now, so that the first job does not wait for that.
    wanted.set()
    _repeat_in_background(publish)
    return wanted.set


def start_listening(broker_url: str, name: str, wake: Callable[[], None]) -> None:
    """Run a Celery worker whose one task calls `wake`."""
    app = _celery_app(broker_url)

    @app.task(name=WAKE_TASK, shared=False)
    def wake_pool() -> None:
        wake()
        logger.debug("woken by the broker")

    def consume() -> None:
        # Celery looks the task up in the current app of the thread that runs it.
        app.set_current()
        app.WorkController(
            hostname=f"cmdpkit@{name}",
            pool_cls="solo",
            concurrency=1,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()
        raise ConnectionError("the Celery worker stopped")

    _repeat_in_background(consume)


def _celery_app(broker_url: str) -> Celery:
    # Celery takes several brokers, to fail over between, with semicolons between them.
    app = Celery("cmdpkit", broker=";".join(map(_verifying, broker_url.split(";"))))
    app.conf.update(
        task_queues=[Broadcast(WAKE_TASK, queue=WAKE_TASK)],
        task_default_queue=WAKE_TASK,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=0,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        # Without these a frozen Redis blocks a publish for long, and a restarted one can stop a worker.
        broker_transport_options={
            "ack_emulation": False,
            "max_retries": 0,
            "socket_timeout": SOCKET_SECONDS,
            "socket_connect_timeout": SOCKET_SECONDS,
            "socket_keepalive": True,
        },
    )
    return app


def _verifying(url: str) -> str:
    """Kombu would trust any certificate. This goes in the URL, whose TLS options replace all others."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    query = dict(parse_qsl(parts.query))
    is_checked = "none" not in query.setdefault("ssl_cert_reqs", "required").lower()
    query.setdefault("ssl_check_hostname", str(is_checked))
    return parts._replace(query=urlencode(query)).geturl()


def _repeat_in_background(work: Callable[[], None]) -> None:
    """In a daemon thread, so that a frozen broker holds up neither a request nor a shutdown."""

    def repeat() -> None:
        while True:
            with pausing_after(Exception, message="the broker cannot be reached"):
                work()

    threading.Thread(target=repeat, daemon=True).start()
