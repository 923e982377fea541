"""What the code in `_async` cannot say in a way that also holds for threads. `_sync_tools` is its twin."""

from asyncio import sleep, to_thread

__all__ = ["sleep", "to_thread"]
