"""One event loop for all calls: LangChain's models keep connections, which belong to the loop that opened them."""

import asyncio
import atexit

_runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
atexit.register(_runner.close)
wait = _runner.run
