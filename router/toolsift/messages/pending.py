"""Whether a conversation has left something open, so that even "thanks" may be the go-ahead for a tool."""

import re
from collections.abc import Sequence

from toolsift.messages.conversation import Message
from toolsift.text.words import tidy

_ENDING = 600  # characters of a reply
_SENTENCE = re.compile(r"[^.?!。\n]+[.?!。]*")
_QUESTION = re.compile(
    r"[?؟]|\b(?:confirm|verify|let me know|shall i|should i|would you like|do you want|want me to|xác nhận|có muốn"
    r"|(?:không|ko|chứ|chưa)(?: ạ| anh| chị| bạn)?\W*$)"
)
_OFFER_OR_PROMISE = re.compile(
    r"\b(?:(?:i|we)(?:'ll|'d| will| can(?!'t)| could(?!n't)| need| suggest| recommend| propose)|let me"
    r"|(?:about|going|ready) to|ready (?:for|when)|waiting|awaiting|one moment|hold on|say (?:the word|so|yes|ok|go)"
    r"|(?:if|once|when|unless|until|as soon as|after) you|your (?:approval|consent|confirmation|go-ahead|ok|permission)"
    r"|(?:reply|type|answer) \W?(?:with|yes|ok|y)|please|drafted|draft|happy to(?! help)"
    r"|(?:em|mình|tôi|shop) (?:sẽ|có thể|cần|định|sắp)|để (?:em|mình|tôi|shop)|(?:nếu|khi) (?:anh|chị|bạn|quý khách)"
    r"|đồng ý|vui lòng|cho (?:em|mình|shop) xin|(?:giúp|báo) (?:em|mình|shop)|chờ|đợi|bản nháp"
    r"|(?:em|mình|tôi|shop) (?!đã|cảm ơn|cám ơn|chào|chúc).*(?:nhé|nha))\b"
)
_COURTESY = re.compile(
    r"\b(?:(?:any|some)thing (?:else|more)|(?:further|more|other) (?:help|assist|question)|what else|any questions"
    r"|(?:help|assist)\w* (?:you )?further|(?:how|what) (?:else )?(?:can|may) i (?:help|assist|do for)|need anything"
    r"|how (?:are|about) you|(?:that|this) be all|gì nữa|gì thêm|thêm gì|gì khác|(?:giúp|hỗ trợ) (?:được )?gì)"
)


def _open_sentences(reply: str) -> list[str]:
    """Of a reply's ending, less courtesies such as "anything else?", which are about no task."""
    sentences = _SENTENCE.findall(tidy(reply[-_ENDING:]).lower().replace("’", "'"))
    return [sentence for sentence in sentences if not _COURTESY.search(sentence)]


def is_pending(messages: Sequence[Message]) -> bool:
    """Whether the messages end in a question, an offer or a promise, or before the assistant has had its say."""
    last = next((message for message in reversed(messages) if message.role != "system"), None)
    if last is None:
        return False
    if last.role != "assistant" or last.calls:
        return True
    return any(_QUESTION.search(text) or _OFFER_OR_PROMISE.search(text) for text in _open_sentences(last.text))
