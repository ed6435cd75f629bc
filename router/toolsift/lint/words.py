"""The English and Vietnamese that the rules know. All of it is lower case, without diacritics."""

import re
from functools import lru_cache

from toolsift.text.words import split_name, stems, strip_diacritics, tidy


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Verbs that a model takes for the same job.
JOBS = {
    "read": _set("""get read fetch retrieve list search find query lookup look show view check describe
        xem lay tim tra doc liet kiem"""),
    "create": _set("create add insert new make post register tao them"),
    "update": _set("update edit modify change set patch put replace rename sua cap doi chinh"),
    "delete": _set("delete remove erase destroy drop cancel purge xoa huy"),
}
JOB_OF = {verb: job for job, verbs in JOBS.items() for verb in verbs}

VERBS = frozenset(JOB_OF) | _set("""
    abort accept acknowledge activate adjust aggregate alert allocate allow analyse analyze annotate answer
    append apply approve archive ask assert assess assign attach attend audit authenticate authorize back
    backup ban begin bind block book bookmark broadcast browse build buy calc calculate call capture cast
    charge chat checkout choose claim classify clean clear click clone close collect combine comment commit
    compare compile complete compose compress compute concat configure confirm connect contact control convert
    copy count crawl crop deactivate debug decline decode decrease decrypt define deny deploy deposit
    deregister detach detect determine diagnose diff disable disconnect discover dismiss display divide
    download draft drag draw dump duplicate echo email embed enable encode encrypt end enrich enroll enter
    escalate estimate evaluate exchange exec execute expand explain explore export extend extract fill filter
    finish fit fix flag flip flush focus follow forecast fork format forward fund generate geocode give go
    grab grant greet grep handle handover has hide highlight hover identify ignore import increase increment
    index ingest init initialize initiate inspect install integrate interpret investigate invite invoke is
    issue join keep kill label launch leave like link listen load locate lock log login logout manage map mark
    match measure mention merge migrate mint monitor mount move multiply mute narrate navigate notify offer
    onboard open optimise optimize order organise override parse paste pause pay perform pick pin ping place
    plan play plot poll predict prepare press preview print process produce promote propose provide provision
    publish pull purchase push raise rank rate react reassign rebase recall receive recognize recommend
    reconcile record recover redact redeem redo reduce refresh refund reject release reload remember remind
    render renew rent reopen reorder repair repeat reply report request reschedule reserve reset resize
    resolve respond restart restore resume retry return retweet reverse revert review revoke rewrite roll
    rollback rotate round route run sample save scale scan schedule score scrape scroll seek segment select
    sell send settle share shift shorten shut shutdown sign simplify simulate skip sleep snapshot snooze solve
    sort spawn speak spell split stage stake star start stop store stream submit subscribe subtract suggest
    sum summarise summarize suspend swap switch sync tag take tally tap tell terminate test think toggle top
    trace track trade train transcribe transfer transform translate transpose triage trigger trim turn tweet
    type undo update upgrade upload upsert use validate verify visit visualize void vote wait wake warn watch
    wipe withdraw write zip

    ap bat cham chay chuyen dang dat dich dong dung duyet ghi giam giao goi gui hoan hoi in ket khoa kich lap
    luu mo mua nap nhac nhan nhap nop phan phat rut so tai tam tang tat thanh theo thu tinh xac xin xuat
""")

# Too general by themselves, yet real things to get or delete.
THINGS = _set("""action actions app command function item items method object operation operations process
    request service task test tool tools""")
VAGUE = THINGS | _set("""
    a all an api call common core data default do doit exec execute fn func general generic go handle handler
    help helper info information input invoke it main manage manager misc my new op other perform processor
    result run something stuff temp the thing things util utility utils v value work xu ly du lieu thuc hien
    cong cu ham lam viec chay thong tin
""")

# Words that two authors would choose for one thing.
SYNONYMS = (
    "user profile account member person",
    "customer client",
    "email mail message",
    "file document doc",
    "folder directory",
    "issue ticket bug",
    "event meeting appointment",
    "task todo",
    "note memo",
    "order purchase",
    "booking reservation",
    "book reserve",
    "invoice bill",
    "price cost quote",
    "stock share",
    "product goods",
    "image picture photo",
    "web internet online",
    "repository repo",
    "settings preferences config configuration",
    "calculate compute",
    "location place",
)

USE_WHEN = re.compile(
    r"\b(?:(?:use[ds]?|call(?:ed)?|invoked?)\b[^.\n]{0,25}?\b(?:when|whenever|if|for|to|before|after|first)"
    r"|(?:useful|best|ideal|good|helpful|suitable|perfect|intended|great) (?:for|when|if|to)"
    r"|when(?:ever)? (?:the |a )?(?:user|customer|you|asked|someone)|when to use|use cases?"
    r"|(?<!nguoi )(?<!noi )(?<!ung )(?:dung|goi)(?: (?:cong cu|tool|ham) nay)?:? (?:khi|de|cho|neu|trong truong hop)"
    r"|khi (?:nguoi dung|khach|can)|phu hop|thich hop|huu ich|danh cho|ap dung (?:khi|cho))\b"
)
DO_NOT_USE = re.compile(
    r"\b(?:(?:do not|don['’]?t|never|avoid|(?:should|must) not(?: be)?) (?:us(?:e|ed|ing)|call(?:ed|ing)?)"
    r"|not (?:for|meant|intended|suitable|to use|to be used)|does(?: not|n['’]t)|can(?:not|['’]t)"
    r"|instead|rather than|unlike|only (?:use|call|when|if|for)|(?:use|call)(?: this| it)?(?: tool)? only"
    r"|khong (?:(?:nen|duoc) )?(?:su dung|dung|goi|danh|ap dung|phai|ho tro|the)"
    r"|chi (?:su dung|dung|goi|danh)|thay vi|thay vao do|tranh (?:su )?dung)\b"
)


def fold(text: str) -> str:
    return strip_diacritics(tidy(text)).lower()


def words(text: str) -> list[str]:
    """The words of a sentence or an identifier, less numbers."""
    return [word for chunk in text.replace("_", " ").split() for word in _words_of(chunk)]


def word_stems(text: str) -> list[str]:
    return [stem for chunk in text.replace("_", " ").split() for stem in _stems_of(chunk)]


@lru_cache(maxsize=65536)  # a catalog says the same words over and over
def _words_of(chunk: str) -> list[str]:
    return re.findall(r"[^\W\d]+", fold(split_name(tidy(chunk))))


_stems_of = lru_cache(maxsize=65536)(stems)
