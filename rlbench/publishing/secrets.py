"""Tells which values are secrets: by their name, by a known service's shape, or inside a URL."""

import enum
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import Any
from urllib.parse import urlsplit

_PASSWORDS = ("password", "passwd", "passphrase", "passcode")
_SHORT_PASSWORDS = ("pass", "passw", "pwd", "pw", "pswd", "psw", "pword", "pwrd", "pswrd")
# Any other word before a short form, as in `db_pass` or `dbpass`, is taken to name its owner.
_BEFORE_AN_ORDINARY_PASS = (
    *("first", "second", "third", "last", "final", "next", "single", "one", "two", "multi"),
    *("forward", "fwd", "backward", "bwd", "train", "eval", "render", "shadow", "compiler"),
    *("low", "high", "band", "all", "n", "num", "min", "max", "per", "must", "to", "on"),
    *("ask", "by", "com", "encom", "sur", "over", "under", "tres"),
)
_WORKING_DIRECTORIES = ("PWD", "OLDPWD")
# A short form beside a small number or a fraction is a count or a weight, as in `--pw 0.5`.
_NO_PIN = re.compile(r"-?(\d{1,3}|\d*\.\d+|[\d.]+e-?\d+)")
_LAST_WORDS = ("secret", "secrets", "credential", "credentials", "apikey", "authorization")
# A key or a token of these is a secret. Most others are a dictionary's or a language model's.
_ISSUERS = (
    *("api", "access", "auth", "oauth", "bearer", "refresh", "private", "secret", "license"),
    *("hf", "hub", "huggingface", "wandb", "comet", "neptune", "mlflow", "openai", "anthropic"),
    *("aws", "github", "gh", "gitlab", "slack", "pypi", "clearml", "kaggle"),
)
_OF_A_VOCABULARY = ("pad", "eos", "bos", "unk", "sep", "cls", "mask", "start", "end", "stop")
_DOUBTFUL_LAST_WORDS = ("token", "auth", "pass", "cookie", "dsn")
# A hash looks random, and is public.
_OF_A_HASH = ("sha", "sha1", "sha256", "md5", "hash", "digest", "commit", "revision", "rev", "ref")
_SIGN_A_URL = ("sig", "signature", "key", "token", "auth")
_MARKER = re.compile(r"\[secret [\w ]+\]")
_SWITCHES = ("no", "use", "with", "without", "ask", "disable", "enable")  # as first words
_SETTINGS = ("", "0", "1", "true", "false", "yes", "no", "none", "never")
_SPECIAL_TOKEN = re.compile(r"<[|/]?[a-zA-Z_]+\|?>|\[[A-Z]+\]")  # <think>, [CLS]
# One word, with a long run of mixed letters and digits in it.
_RANDOM_TEXT = re.compile(r"(?=.*?(?=[^\W_]*\d)(?=[^\W_]*[a-zA-Z])[^\W_]{12})\w[\w+=/-]{15,}")
_LONGEST_RANDOM_TEXT = 2000

_NAME = r"[A-Za-z_][\w.-]*+"
_INTRODUCTION = re.compile(
    rf"""(?<![\w.-])(?:
        --?(?P<flag>{_NAME})(?:=|(?:\s|\\\n)++(?!--))
        | (?<=[?&])(?P<query>{_NAME})=
        | (?P<assigned>{_NAME})=
        | (?P<quoted>{_NAME})["']:\ *+(?=["'])
        | (?P<dotted>[a-z_]\w*+(?:\.\w++)++):\ ++
        | (?P<header>Authorization):\ *+(?:(?:Bearer|Basic|token)\ )?
        | (?P<field>[A-Z]\w*+(?:-\w++)++):\ *+
    )""",
    re.VERBOSE,
)
_VALUE = re.compile(
    r"""
        "(?P<double>(?:\\.|[^"\\])*+)" | '(?P<single>[^']*+)'
        | (?P<bare>\[secret\ [\w ]+\] | (?:\\.|[^\s'"]|'[^\s'][^']*'|"[^\s"][^"]*")++)
    """,
    re.VERBOSE,
)
_QUERY_VALUE = re.compile(r"""(?P<bare>\[secret [\w ]+\]|[^\s'"&#]++)""")
# Those of detect-secrets' detectors whose first patterns match a token itself.
_DETECTORS = {
    "aws.AWSKeyDetector": 1,
    "discord.DiscordBotTokenDetector": 1,
    "github_token.GitHubTokenDetector": 1,
    "gitlab_token.GitLabTokenDetector": None,
    "jwt.JwtTokenDetector": 1,
    "openai.OpenAIDetector": 1,
    "pypi_token.PypiTokenDetector": None,
    "sendgrid.SendGridDetector": 1,
    "slack.SlackDetector": 1,
    "stripe.StripeDetector": 1,
    "telegram_token.TelegramBotTokenDetector": 1,
}
# It lacks Hugging Face, Weights & Biases, Anthropic, Google, and OpenAI's and GitHub's newer keys.
_MORE_SHAPES = (
    r"(?:hf|api_org)_(?=\w*[A-Z])[a-zA-Z0-9]{30}",
    r"wandb_v1_\w{30}",
    r"sk-(?:ant|proj|svcacct|or)-[\w-]{30}",
    r"sk-[a-zA-Z0-9]{32}",
    r"AIza[\w-]{35}",
    r"github_pat_\w{30}",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
)
_REST_OF_A_TOKEN = r"(?:[\w+=-]|\.(?=[\w-]))*"

_URL = re.compile(r"\b[a-z][a-z0-9+]{1,10}://[^\s'\"<>]+(?<![.,;:)])")
_HOOK = re.compile(r"hook|hc-ping", re.IGNORECASE)
_LONG_WORD = re.compile(r"(?=.*\d)[\w-]{16,}")
_HEX = re.compile(r"[0-9a-f-]+|[0-9A-F-]+")
_SHORTEST_RANDOM = 16
# Of neighbouring characters, the share that are of different kinds. A random token has about 0.45.
_LEAST_CHANGES = 0.25


class NameKind(enum.Enum):
    """What a name is the name of. A variable is the likeliest to hold a secret."""

    PARAMETER = enum.auto()
    FLAG = enum.auto()
    VARIABLE = enum.auto()
    QUERY = enum.auto()  # a field of a URL


@dataclass(frozen=True)
class NamedValue:
    """A value inside a text, such as the `abc` of `--api-key abc`, and where it stands."""

    name: str
    role: NameKind
    value: str
    start: int
    end: int
    is_quoted: bool = False


def named_values(text: str) -> Iterator[NamedValue]:
    """The values of `NAME=value`, `--name value`, `"name": "value"` and headers, quoted or not."""
    for introduction in _INTRODUCTION.finditer(text):
        pattern = _VALUE
        if introduction["query"]:
            pattern = _QUERY_VALUE
        found = pattern.match(text, introduction.end())
        if not (found and found.lastgroup and introduction.lastgroup):
            continue
        name, part, role = introduction[introduction.lastgroup], found.lastgroup, NameKind.PARAMETER
        if introduction["flag"]:
            role = NameKind.FLAG
        elif introduction["query"]:
            role = NameKind.QUERY
        elif name.isupper():
            role = NameKind.VARIABLE
        yield NamedValue(name, role, found[part], *found.span(part), is_quoted=part != "bare")


@cache
def words_of(name: str) -> tuple[str, ...]:
    """`api_key`, `--api-key`, `apiKey` and `environ.API_KEY` all give ("api", "key")."""
    return all_words_of(name.rpartition(".")[2])


def all_words_of(name: str) -> tuple[str, ...]:
    """Split a name and the keys above it into words: `wandb.key` gives ("wandb", "key")."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W_]+", spaced.lower()))


def is_named_like_a_secret(name: str, role: NameKind) -> bool:
    """Whether the name alone is enough, whatever the value looks like."""
    words = all_words_of(name)
    while words and words[-1].isdigit():  # API_KEY_2
        words = words[:-1]
    if not words or "".join(words_of(name)[:1]) in _SWITCHES:
        return False
    *before, last = words
    if last.rstrip("0123456789").endswith(_PASSWORDS) or last in _LAST_WORDS:
        return True
    for noun in ("key", "token"):
        issuer = last.removesuffix(noun) or "".join(before[-1:])  # also as one word, `authtoken`
        if last.endswith(noun) and issuer in _ISSUERS:
            return True
    if role is NameKind.VARIABLE:
        is_a_word = "".join(before[-1:]) in _OF_A_VOCABULARY
        return last in ("key", *_DOUBTFUL_LAST_WORDS) and not is_a_word
    return role is NameKind.FLAG and not before and last in _DOUBTFUL_LAST_WORDS


def _is_a_short_password(name: str, value: Any) -> bool:
    """Whether the name ends in a password's abbreviation, however its words are joined."""
    words = [word for each in all_words_of(name) if (word := each.rstrip("0123456789"))]
    is_a_folder = name in _WORKING_DIRECTORIES and str(value).startswith(("/", "~"))
    if not words or is_a_folder or "".join(words_of(name)[:1]) in _SWITCHES:
        return False
    if words[-1] in ("word", "phrase"):  # `pass-word`
        return "".join(words).endswith(_PASSWORDS)
    *before, last = words
    short = next((each for each in _SHORT_PASSWORDS if last.endswith(each)), None)
    if short is None or _NO_PIN.fullmatch(str(value)):
        return False
    return (last.removesuffix(short) or "".join(before[-1:])) not in _BEFORE_AN_ORDINARY_PASS


def _looks_random(text: str) -> bool:
    return len(text) <= _LONGEST_RANDOM_TEXT and bool(_RANDOM_TEXT.fullmatch(text))


class SecretRule:
    """Our rule, with the names that the user added to it and took from it."""

    def __init__(self, added: Collection[str], kept: Collection[str]) -> None:
        self._added, self._kept = set(map(words_of, added)), set(map(words_of, kept))
        self._added_values: set[tuple[tuple[str, ...], Any]] = set()

    def add_value(self, name: str, value: Any) -> None:
        """Take this one value of a parameter for a secret. Another benchmark's may be none."""
        self._added_values.add((words_of(name), value))

    def is_kept(self, name: str) -> bool:
        """Whether the user wants this name's value published as it is."""
        return words_of(name) in self._kept

    def is_secret(self, name: str, role: NameKind, value: Any) -> bool:
        """Whether a scalar with this name must not be published."""
        if self.is_kept(name) or value in (None, "") or isinstance(value, bool):
            return False
        if _MARKER.fullmatch(str(value)):
            return False
        if words_of(name) in self._added or (words_of(name), value) in self._added_values:
            return True
        if _is_a_short_password(name, value) and str(value).lower() not in _SETTINGS:
            return True
        last_word = "".join(words_of(name)[-1:])
        may_be_a_number = role is not NameKind.PARAMETER or last_word.endswith(_PASSWORDS)
        if not (isinstance(value, str) or may_be_a_number) or str(value).lower() in _SETTINGS:
            return False
        if last_word == "token" and _SPECIAL_TOKEN.fullmatch(str(value)):
            return False
        if is_named_like_a_secret(name, role):
            return True
        if last_word in _OF_A_HASH:
            return False
        if role is NameKind.QUERY:
            return is_random_token(value) or (last_word in _SIGN_A_URL and len(value) >= 8)
        if last_word == "key" and is_random_token(str(value)):
            return True
        is_doubtful = role is NameKind.VARIABLE or last_word in _DOUBTFUL_LAST_WORDS
        return is_doubtful and _looks_random(str(value))


@cache
def _shapes() -> re.Pattern[str]:
    patterns = list(_MORE_SHAPES)
    for name, count in _DETECTORS.items():
        module, _, detector = name.partition(".")
        found = getattr(import_module(f"detect_secrets.plugins.{module}"), detector)().denylist
        patterns += [pattern.pattern for pattern in found[:count]]
    return re.compile(rf"(?:(?<![^\W_])|(?<=/bot))(?:{'|'.join(patterns)}){_REST_OF_A_TOKEN}")


def issued_tokens(text: str) -> Iterator[re.Match[str]]:
    """What has the shape of a key that a known service issues."""
    return _shapes().finditer(text) if len(text) >= _SHORTEST_RANDOM else iter(())


def is_random_token(word: str) -> bool:
    """Unlike `PongNoFrameskip-v4` or a commit's hash, it mixes digits and both cases throughout."""
    letters = max(re.split(r"[^a-zA-Z0-9]", word), key=len)
    if len(letters) < _SHORTEST_RANDOM or _HEX.fullmatch(letters):
        return False
    kinds = ["0" if each.isdigit() else "A" if each.isupper() else "a" for each in letters]
    changes = sum(old != new and old + new != "Aa" for old, new in pairwise(kinds))
    return changes >= _LEAST_CHANGES * len(letters)


def secret_urls(text: str, name: str = "") -> Iterator[tuple[re.Match[str], list[str]]]:
    """Yield URLs that give access by their path alone, as webhooks do, with their secret parts."""
    for url in _URL.finditer(text):
        try:
            parts = urlsplit(url[0]).path.split("/")
        except ValueError:
            continue
        is_a_hook = _HOOK.search(f"{name} {url[0]}")
        secret = [p for p in parts if is_random_token(p) or (is_a_hook and _LONG_WORD.fullmatch(p))]
        if secret:
            yield url, secret
