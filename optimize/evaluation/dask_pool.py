"""Evaluation on a Dask cluster."""

import secrets
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import cloudpickle


def _create_plugin(pickled_function: bytes) -> Any:
    """Return a worker plugin that holds the function.

    The class is local so that it is pickled by value, and the workers need not have this package.
    """
    from distributed import WorkerPlugin

    class FunctionPlugin(WorkerPlugin):
        function: Any = None

        def call_function(self, argument: Any) -> Any:
            # Loaded within a task, so that a failure is reported to the client and does not stop a joining worker.
            if self.function is None:
                self.function = cloudpickle.loads(pickled_function)
            return self.function(argument)

    return FunctionPlugin()


class DaskPool:
    """Calls one function on the workers of a Dask client.

    A worker plugin sends the function once to each worker, including those that join later. Tasks then have no
    dependencies, so the scheduler assigns each to an idle worker and not to one that holds its inputs.
    """

    def __init__(self, function: Callable[[Any], Any], client: Any) -> None:
        try:
            pickled_function = cloudpickle.dumps(function)
        except Exception as error:
            raise TypeError(f"the objective cannot be sent to a Dask worker: {error}") from error
        self._client = client
        self._executor = client.get_executor(pure=False)
        self._plugin_name = f"optimize-{secrets.token_hex(8)}"
        client.register_plugin(_create_plugin(pickled_function), name=self._plugin_name)

    @property
    def size(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def submit(self, argument: Any) -> Future[Any]:
        plugin_name = self._plugin_name

        # The argument is in a closure because Dask would search it for keys and tasks.
        def evaluate() -> Any:
            from distributed import get_worker

            plugin: Any = get_worker().plugins[plugin_name]
            return plugin.call_function(argument)

        future: Future[Any] = self._executor.submit(evaluate)
        return future

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        with suppress(OSError, RuntimeError):  # the client or the scheduler has closed
            self._client.unregister_worker_plugin(self._plugin_name)
