"""Builds messages as clients send them, from requests and from the pieces of context in data/contexts.jsonl."""

import json
import random
import re
from collections import defaultdict
from pathlib import Path

from corpus import WRITTEN, Example, read_rows

from toolsift.text.words import strip_diacritics

SLOT = "\ue000"  # where the request goes
Pieces = dict[tuple[str, str], list[str]]  # by kind and language


def load_pieces(data: Path, sources: dict[str, list[Example]]) -> Pieces:
    pieces: Pieces = defaultdict(list)
    for row in read_rows(WRITTEN / "contexts.jsonl"):
        pieces[row["kind"], row["lang"]].append(row["text"])
    for row in read_rows(WRITTEN / "chat.jsonl"):
        pieces["chat", "vi" if row["lang"] == "vi" else "en"].append(row["text"])
    for name, examples in sources.items():
        if "glossary" not in name:
            for example in examples[:2500]:
                lang = "vi" if example.lang == "vi" else "en"
                pieces["long" if len(example.text) > 200 and lang == "en" else "request", lang].append(example.text)
    for tool in read_rows(WRITTEN / "tools.jsonl"):
        for lang in {"en", "vi"} & tool.keys():
            pieces["description", lang].append(tool[lang])
    for path in sorted(data.glob("runs/train/*/runs.jsonl.gz")):
        for run in read_rows(path):
            for message in run["messages"]:
                text = message.get("content") or ""
                if message["role"] == "tool" and len(text) > 60:
                    pieces["result", "en"].append(text[:400])
                elif message["role"] == "assistant" and len(text) > 60:
                    pieces["reply", "en"].append(text[:300])
                elif message["role"] == "user" and len(text) > 120:
                    pieces["long", "en"].append(text)
    return {key: list(dict.fromkeys(texts)) for key, texts in pieces.items()}


class MessageWriter:
    def __init__(self, pieces: Pieces, rng: random.Random) -> None:
        self.pieces, self.rng, self.lang = pieces, rng, "en"

    def message(self) -> tuple[str, str]:
        """A message, and the request in it."""
        rng = self.rng
        self.lang = "vi" if rng.random() < 0.35 else "en"
        if rng.random() < 0.3:
            request = self.long_request()
            return request, request
        request = rng.choices([self.pick("request"), self.pick("chat"), self.long_request()], [70, 14, 16])[0]
        if rng.random() < 0.1:
            request = strip_diacritics(request).lower()
        if rng.random() < 0.35:
            self.lang = "en"  # clients often wrap any language in English
        if rng.random() < 0.015:
            return self.context(), ""
        if rng.random() < 0.14:
            return self.envelope(request), request
        return self.template().replace(SLOT, request), request

    def pick(self, kind: str) -> str:
        return self.rng.choice(self.pieces.get((kind, self.lang)) or self.pieces[kind, "en"])

    def several(self, kind: str, most: int) -> list[str]:
        return [self.pick(kind) for _ in range(self.rng.randint(1, most))]

    def sentence(self, kind: str) -> str:
        text = self.pick(kind)
        return text[0].upper() + text[1:] + ("" if text[-1] in ".?!,:" else ".")

    def listed(self, items: list[str]) -> str:
        marker = self.rng.choice(["- ", "- ", "* ", "• ", "{}. ", "{}) ", ""])
        return "\n".join(marker.format(number) + item for number, item in enumerate(items, 1))

    def long_request(self) -> str:
        rng = self.rng

        def paragraph() -> str:
            return " ".join(self.sentence(rng.choice(["story", "story", "request"])) for _ in range(rng.randint(1, 4)))

        def sentences() -> str:
            return rng.choice(["\n", "\n\n"]).join(re.split(r"(?<=[.?!]) ", self.pick("long")))

        def steps() -> str:
            return f"{self.sentence('request')}\n{self.listed(self.several('request', 5))}"

        def chat() -> str:
            return "\n".join([self.pick("chat"), *self.several("request", 2)])

        def task() -> str:
            lines = self.pick("task").split("\n")
            return "\n".join(self.sentence("request") if rng.random() < 0.15 else line for line in lines)

        def story() -> str:
            parts = [paragraph(), self.sentence("request"), paragraph()][rng.randint(0, 1) :]
            return rng.choice([" ", "\n", "\n\n"]).join(parts)

        def long() -> str:
            return self.pick("long")

        kinds = [story, story, steps, chat, task] + [long, long, long, sentences, task] * (self.lang == "en")
        return "\n\n".join(rng.choice(kinds)() for _ in range(rng.choice([1, 1, 1, 2])))

    def log(self) -> str:
        rng = self.rng
        style = rng.choice(
            ["2026-03-{0} 10:{0}:07 {1} {2}", "[{1}] {2} ({0} ms)", "ts={0} level={1} msg={2}", "{1}: {2}"]
        )
        lines = []
        for _ in range(rng.randint(2, 6)):
            event = rng.choice([" ", "_"]).join(self.pick("description").lower().split()[: rng.randint(2, 5)])
            lines.append(style.format(rng.randint(10, 28), rng.choice(["INFO", "WARN", "ERROR", "debug"]), event))
        return "\n".join(lines)

    def fields(self) -> dict[str, str]:
        return dict(field.split("=", 1) for field in self.several("field", 5))

    def body(self) -> str:
        rng = self.rng
        kind = rng.choices(
            ["instruction", "passage", "note", "field", "block", "log", "result", "description"],
            [20, 20, 14, 18, 12, 5, 5, 6],
        )[0]
        if kind == "log":
            return self.log()
        if kind in ("block", "result"):
            return self.pick(kind)
        if kind == "field":
            fields, style = self.fields(), rng.choice(["{}: {}", "{}: {}", "{}={}", "{} {}"])
            items = [style.format(rng.choice([key, key.capitalize()]), value) for key, value in fields.items()]
            inline = rng.choice([", ", " | ", "; ", ". "]).join(items)
            return rng.choice([self.listed(items), "\n".join(items), inline, json.dumps(fields, ensure_ascii=False)])
        items = self.several(kind, 2 if kind == "passage" else 3)
        if kind in ("passage", "description") and rng.random() < 0.4:
            style = rng.choice(["[{0}] {2}", "{1} {0}: {2}", "({1}.md) {2}", '<doc id="{0}">{2}</doc>', '"{2}"'])
            name = self.pick("heading").capitalize()
            return "\n".join(style.format(number, name, item) for number, item in enumerate(items, 1))
        return rng.choice([" ".join(items), " ".join(items), self.listed(items)])

    def titled(self, name: str, body: str) -> str:
        rng = self.rng
        tag = rng.choice("_-").join(strip_diacritics(name).split())
        title = rng.choice([name.capitalize(), name.capitalize(), name.title(), name.upper()])
        styles = [
            "<{0}>\n{2}\n</{0}>", "<{0}>\n{2}\n</{0}>", "<{0}>{2}</{0}>", '<{0} id="1">\n{2}\n</{0}>', "{1}:\n{2}",
            "{1}:\n{2}", "{1}: {2}", "{1}: {2}", "{1}: {2}", "## {1}\n{2}", "### {1}:\n\n{2}", "[{1}]\n{2}",
            "[{1}] {2}", "[{1}]\n{2}\n[/{1}]", "--- {1} ---\n{2}", "=== {1} ===\n{2}\n=== END ===", "**{1}:** {2}",
            '{1}: "{2}"', '{1}:\n"""\n{2}\n"""',
        ]  # fmt: skip
        if body != SLOT:
            styles += ["[{1}: {2}]", "({1}: {2})", "{1}:\n```\n{2}\n```", "<!-- {2} -->", "({2})", "```{0}\n{2}\n```"]
        return rng.choice(styles).format(tag, title, body)

    def quoted_mail(self) -> str:
        rng = self.rng
        lines = [self.sentence(rng.choice(["passage", "story", "request", "reply"])) for _ in range(rng.randint(1, 3))]
        mark = rng.choice(["> ", "> ", ""])
        return f"{self.pick('quoting')}\n" + "\n".join(mark + line for line in "\n".join(lines).split("\n"))

    def context(self) -> str:
        return self.titled(self.pick("heading"), self.body()) if self.rng.random() < 0.6 else self.body()

    def template(self) -> str:
        rng = self.rng
        slot = rng.choices([SLOT, self.titled(self.pick("label"), SLOT), f"{self.pick('stamp')} {SLOT}"], [52, 40, 8])[
            0
        ]
        if rng.random() < 0.08:
            return " ".join(
                [*self.several("instruction", 2), slot, *self.several("instruction", 2)][rng.randint(0, 1) :]
            )
        before, after = rng.choice([(1, 0), (1, 0), (2, 0), (3, 0), (0, 1), (0, 1), (0, 2), (1, 1), (2, 1), (0, 0)])
        parts = [*(self.context() for _ in range(before)), slot, *(self.context() for _ in range(after))]
        if rng.random() < 0.1:
            parts.append(self.quoted_mail())
        if rng.random() < 0.05:
            parts.append(rng.choice(["Answer:", "Assistant:", "Response:", "Trả lời:"]))
        return rng.choice(["\n\n", "\n\n", "\n\n", "\n", "\n", "\n\n---\n\n", "\n---\n"]).join(parts)

    def envelope(self, request: str) -> str:
        rng = self.rng

        def key(kind: str) -> str:
            return strip_diacritics(self.pick(kind)).replace(" ", "_")

        def among_fields(name: str, value: object) -> dict[str, object]:
            items = [*self.fields().items(), (name, value)]
            if rng.random() < 0.6:
                notes = self.several(rng.choice(["note", "passage", "instruction", "heading"]), 2)
                items.append((key("heading"), rng.choice([self.fields(), notes, notes[0]])))
            return dict(rng.sample(items, len(items))) | {name: value}

        envelope = among_fields(key("label"), request)
        if rng.random() < 0.3:
            envelope = among_fields(rng.choice(["data", "payload", "event", "message"]), envelope)
        text = json.dumps(envelope, ensure_ascii=rng.random() < 0.3, indent=rng.choice([None, None, 2]))
        return rng.choice([text, text, text, f"{self.pick('instruction')}\n{text}", f"```json\n{text}\n```"])
