"""The nodes of a distributed job, as XGBoost's collective."""

import os
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xgboost import collective, tracker

# Each node reads the data before it joins, and some take longer than others.
_PATIENCE_SECONDS = 3600
# XGBoost waits two seconds longer before each, so these last about as long.
_CONNECTION_ATTEMPTS = 60


@dataclass(frozen=True)
class Cluster:
    rank: int = 0
    nodes: int = 1

    @classmethod
    def of_this_job(cls) -> "Cluster":
        return cls(int(os.environ.get("DMLC_TASK_ID", 0)), int(os.environ.get("DMLC_NUM_WORKER", 1)))

    @contextmanager
    def joined(self) -> Iterator[None]:
        if self.nodes == 1:
            yield
            return
        host, port = (
            socket.gethostbyname(os.environ["DMLC_TRACKER_URI"]),
            int(os.environ["DMLC_TRACKER_PORT"]),
        )
        if self.rank == 0:
            own_tracker = tracker.RabitTracker(self.nodes, host, port, sortby="task")
            own_tracker.start()
        # Until the first node is ready, that is as it should be.
        warnings.filterwarnings("ignore", ".*(Failed to connect|Retrying connection)")
        with collective.CommunicatorContext(
            dmlc_tracker_uri=host,
            dmlc_tracker_port=port,
            # The tracker sorts these as text.
            dmlc_task_id=f"{self.rank:06}",
            dmlc_retry=_CONNECTION_ATTEMPTS,
            dmlc_timeout=_PATIENCE_SECONDS,
        ):
            yield
        if self.rank == 0:
            own_tracker.wait_for(_PATIENCE_SECONDS)
