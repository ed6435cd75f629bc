"""Error responses, the upstream's and the proxy's own."""

import logging
from collections.abc import Mapping

import aiohttp

from toolsift.errors import CatalogError, ConversationError, SelectionError, ToolsiftError
from toolsift.integrations.values import Json, dumps, parse_object

logger = logging.getLogger("toolsift")

UPSTREAM_FAULTS = (aiohttp.ClientError, TimeoutError)


class Refusal(Exception):
    def __init__(self, status_code: int, body: bytes, headers: Mapping[str, str]) -> None:
        super().__init__(body.decode(errors="replace"))
        self.status_code, self.body, self.headers = status_code, body, headers

    @classmethod
    def saying(cls, status_code: int, message: str) -> "Refusal":
        """In a shape that both providers' SDKs read."""
        error = {
            "type": "invalid_request_error" if status_code < 500 else "api_error",
            "message": f"toolsift: {message}",
        }
        return cls(status_code, dumps({"type": "error", "error": error}), {"content-type": "application/json"})

    @classmethod
    def of(cls, error: Exception) -> "Refusal":
        if isinstance(error, Refusal):
            return error
        if isinstance(error, CatalogError | ConversationError | SelectionError):
            return cls.saying(400, str(error))
        # Only the kind is told: the text of another error can hold the URL's credentials, or the prompt.
        ours = not isinstance(error, (ToolsiftError, *UPSTREAM_FAULTS))
        message = f"The {'proxy' if ours else 'upstream'} failed ({type(error).__name__})."
        message = str(error) if isinstance(error, ToolsiftError) else message
        logger.warning("%s", message)
        return cls.saying(500 if ours else 504 if isinstance(error, TimeoutError) else 502, message)

    @property
    def details(self) -> Json:
        details = (parse_object(self.body) or {}).get("error")
        return details if isinstance(details, dict) else {"type": "api_error", "message": str(self)}
