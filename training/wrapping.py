"""Builds messages as clients send them, from requests and from the pieces of context in data/contexts.jsonl."""

import json
import random
import re
from collections import Counter, defaultdict
from pathlib import Path

from corpus import WRITTEN, Example, read_rows

from toolsift.text.words import strip_diacritics

WORD = re.compile(r"[^\W\d_]{2,}")
ENDING = re.compile(r"(?:s|ed|ing|ly)?$")
FUNCTION_WORDS = 200  # the commonest of a language, which carry a sentence's form and not its topic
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


class TopicScrambler:
    """Swaps topic words for others, so that a few hundred written pieces teach their form and not their subjects."""

    def __init__(self, texts: list[str], rng: random.Random) -> None:
        counts = Counter(WORD.findall(" ".join(texts).lower())).most_common(4000)
        self.rng, self.kept, self.by_ending = rng, {word for word, _ in counts[:FUNCTION_WORDS]}, defaultdict(list)
        for word, _ in counts[FUNCTION_WORDS // 2 :]:
            self.by_ending[ENDING.search(word)[0]].append(word)

    def scramble(self, text: str) -> str:
        return WORD.sub(self._swap, text)

    def _swap(self, match: re.Match[str]) -> str:
        word = match[0]
        if word.lower() in self.kept or self.rng.random() < 0.5:
            return word
        other = self.rng.choice(self.by_ending[ENDING.search(word)[0]] or [word])
        return other.capitalize() if word[0].isupper() else other


class MessageWriter:
    def __init__(self, pieces: Pieces, rng: random.Random) -> None:
        self.pieces, self.rng, self.lang = pieces, rng, "en"
        self.scramblers = {lang: TopicScrambler(pieces["request", lang], rng) for lang in ("en", "vi")}

    def message(self) -> tuple[str, str]:
        """A message, and the request in it."""
        rng = self.rng
        self.lang = "vi" if rng.random() < 0.35 else "en"
        if rng.random() < 0.33:
            request = self.command() if rng.random() < 0.15 else self.long_request()
            return request, request
        request = rng.choices([self.pick("request"), self.pick("chat"), self.long_request()], [70, 14, 16])[0]
        if rng.random() < 0.1:
            request = strip_diacritics(request).lower()
        if rng.random() < 0.35:
            self.lang = "en"  # clients often wrap any language in English
        if rng.random() < 0.02:  # a user's own paste
            request = f"{self.pick('command')}:"
            return request + rng.choice(["\n", "\n\n"]) + rng.choice([self.log(), self.pick("block")]), request
        if rng.random() < 0.015:
            return self.context(), ""
        if rng.random() < 0.14:
            return self.envelope(request), request
        return self.template().replace(SLOT, request), request

    def pick(self, kind: str) -> str:
        lang = self.lang if (kind, self.lang) in self.pieces else "en"
        texts = self.pieces[kind, lang]
        text = self.rng.choice(texts)
        return self.scramblers[lang].scramble(text) if len(texts) < 300 and self.rng.random() < 0.4 else text

    def several(self, kind: str, most: int) -> list[str]:
        return [self.pick(kind) for _ in range(self.rng.randint(1, most))]

    def sentence(self, kind: str) -> str:
        text = self.pick(kind)
        return text[0].upper() + text[1:] + ("" if text[-1] in ".?!,:" else ".")

    def listed(self, items: list[str]) -> str:
        marker = self.rng.choice(["- ", "- ", "* ", "• ", "{}. ", "{}) ", ""])
        return "\n".join(marker.format(number) + item for number, item in enumerate(items, 1))

    def command(self) -> str:
        """What stands before a colon may be the very thing asked, and no label."""
        rng = self.rng
        opening = " ".join(self.pick(rng.choice(["request", "description"])).split()[: rng.randint(2, 5)]).rstrip(
            ".?,:"
        )
        payload = self.pick(rng.choice(["story", "story", "request", "request", "spec"]))
        return f"{rng.choice([self.pick('command'), opening])}: {payload}"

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

        def letter() -> str:
            point = self.sentence(rng.choice(["story", "request"]))
            return rng.choice(["\n", "\n\n"]).join([self.pick("chat"), point, self.pick("chat")][: rng.randint(2, 3)])

        def specification() -> str:
            parts = [rng.choice([story, story, long])()]
            for _ in range(rng.randint(1, 4)):
                title = rng.choice(["## {}", "### {}", "**{}:**", "{}:", "1. **{}**"]).format(
                    self.pick("section").title()
                )
                kinds = rng.choices(["spec", "description", "request", "story"], [5, 2, 1, 1], k=rng.randint(1, 5))
                items = self.listed([self.pick(kind) for kind in kinds])
                indented = "   " + items.replace("\n", "\n   ")
                example = f"{self.pick('spec')}\n```\n{self.pick('block')}\n```"
                body = rng.choices([items, indented, paragraph(), example], [5, 2, 2, 1])[0]
                parts.append(title + rng.choice(["\n", "\n\n"]) + body)
            return "\n\n".join(parts)

        kinds = [story, story, steps, chat, task, letter, self.command]
        if self.lang == "en":
            kinds += [long, long, long, sentences, task, specification, specification]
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
        items = self.several(kind, rng.choice([2, 3, 6]))
        if kind in ("passage", "description") and rng.random() < 0.4:
            style = rng.choice(["[{0}] {2}", "{1} {0}: {2}", "({1}.md) {2}", '<doc id="{0}">{2}</doc>', '"{2}"'])
            name = self.pick("heading").capitalize()
            return "\n".join(style.format(number, name, item) for number, item in enumerate(items, 1))
        run_on = ", ".join(item[0].lower() + item[1:].rstrip(".") for item in items) + "."
        return rng.choices([" ".join(items), self.listed(items), run_on], [4, 2, 1])[0]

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
        rng = self.rng
        if rng.random() < 0.07:  # what a client has set apart is context, even where it reads like a request
            tag = strip_diacritics(self.pick("heading")).replace(" ", "-")
            lines = [self.sentence(rng.choice(["request", "story", "reply", "spec"])) for _ in range(rng.randint(1, 4))]
            return f"<{tag}>\n{self.listed(lines)}\n</{tag}>"
        if rng.random() < 0.4:
            return self.body()
        body = rng.choice(["\n", "\n\n"]).join(self.body() for _ in range(rng.choice([1, 1, 1, 2])))
        return self.titled(self.pick("heading"), body)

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
                notes = self.several(rng.choice(["note", "passage", "instruction", "heading", "description"]), 3)
                items.append((key("heading"), rng.choice([self.fields(), notes, notes[0]])))
            return dict(rng.sample(items, len(items))) | {name: value}

        envelope = among_fields(key("label"), request)
        if rng.random() < 0.3:
            envelope = among_fields(rng.choice(["data", "payload", "event", "message"]), envelope)
        text = json.dumps(envelope, ensure_ascii=rng.random() < 0.3, indent=rng.choice([None, None, 2]))
        return rng.choice([text, text, text, f"{self.pick('instruction')}\n{text}", f"```json\n{text}\n```"])
