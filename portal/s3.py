"""Files in an S3 bucket. Imported only where one is configured, since boto3 is slow to load."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from storages.backends.s3 import S3Storage

from portal.blobs import TRANSFERS_AT_ONCE
from portal.errors import NetworkError
from portal.limits import MB


class Bucket(S3Storage):
    def __init__(self, **options: Any) -> None:
        config = Config(
            connect_timeout=5,
            max_pool_connections=10 * TRANSFERS_AT_ONCE,  # boto3 moves a large file in ten parts at once
            retries={"mode": "standard"},
            # Not every S3-compatible server knows Amazon's newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        # By default a file that is being read is held in memory, whatever its size.
        super().__init__(client_config=config, max_memory_size=8 * MB, **options)  # type: ignore[no-untyped-call]
        self._forget_connections()
        os.register_at_fork(after_in_child=self._forget_connections)

    def _forget_connections(self) -> None:
        self.__setstate__(self.__getstate__())  # type: ignore[no-untyped-call]
        self._connecting, self._shared = threading.Lock(), None

    @property
    def connection(self) -> Any:
        """One for all threads, as the stock `bucket` is. Each would otherwise load boto3's models anew."""
        with self._connecting:
            self._shared = self._shared or super().connection
            return self._shared

    def _open(self, name: str, mode: str = "rb") -> Any:
        with self._explained():
            return super()._open(name, mode).open()  # type: ignore[no-untyped-call]

    def _save(self, name: str, content: Any) -> Any:
        with self._explained():
            return super()._save(name, content)  # type: ignore[no-untyped-call]

    def exists(self, name: str) -> Any:
        with self._explained():
            return super().exists(name)  # type: ignore[no-untyped-call]

    def listdir(self, name: str) -> Any:
        with self._explained():
            return super().listdir(name)  # type: ignore[no-untyped-call]

    def delete(self, name: str) -> None:
        with self._explained():
            super().delete(name)  # type: ignore[no-untyped-call]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (Boto3Error, BotoCoreError, ClientError) as error:
            raise NetworkError(f"The bucket of Skerry's files cannot be used: {error}") from error
