"""Says what was bound and why, to standard logging and OpenTelemetry. Users' text goes to neither."""

import logging
from collections.abc import Callable

from opentelemetry import trace

from toolsift.selection.result import Selection

logger = logging.getLogger("toolsift")
_tracer = trace.get_tracer("toolsift")


def observed(select: Callable[[], Selection]) -> Selection:
    # An error about a malformed message quotes it.
    with _tracer.start_as_current_span(
        "toolsift.select", record_exception=False, set_status_on_exception=False
    ) as span:
        selection = select()
        if span.is_recording():
            span.set_attributes(
                {
                    "toolsift.tools": [hit.name for hit in selection.hits],
                    "toolsift.scores": [hit.score for hit in selection.hits],
                    "toolsift.reasons": [hit.reason for hit in selection.hits],
                    "toolsift.small_talk": selection.small_talk,
                    "toolsift.left_out": selection.left_out,
                    "toolsift.tokens_sent": selection.tokens_sent,
                    "toolsift.tokens_saved": selection.tokens_saved,
                }
            )
    if logger.isEnabledFor(logging.INFO):
        bound = "; ".join(f"{hit.name} ({hit.score:.2f}, {hit.reason})" for hit in selection.hits)
        kind = "Small talk: bound" if selection.small_talk else "Bound"
        logger.info("%s %d tools, left out %d. %s", kind, len(selection.hits), selection.left_out, repr(bound)[1:-1])
    return selection
