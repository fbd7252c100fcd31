"""Finds the secrets that have no telling name: by a known service's shape, or in a URL."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import pairwise
from urllib.parse import urlsplit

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
