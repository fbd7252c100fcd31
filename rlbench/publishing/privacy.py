"""Takes names, home paths and secrets out of results that may leave this machine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import cache
from typing import Any, get_type_hints

from rlbench.analysis.summarise import summarise
from rlbench.errors import UsageError
from rlbench.model.fields import Privacy
from rlbench.model.keys import slug
from rlbench.model.manifest import Manifest, TakenOut
from rlbench.model.results import Results, Samples
from rlbench.publishing.identity import Redaction, address_patterns, name_patterns
from rlbench.publishing.own_secrets import netrc_passwords, own_variables
from rlbench.publishing.secrets import NameKind, SecretRule, named_values, words_of
from rlbench.publishing.text_redaction import Secrets, TextRedactor, word_pattern

_HOLD_VARIABLES = ("environ", "settings")
_HOLD_LABELS = ("compare", "targets", "ratios")  # the user named their keys, and no program did
_NAME_CODE = ("workload", "device", "backend")  # so a word in them is no person and no host
_HOLD_PARAMETERS = ("params", "cases", "sweep", "exclude", "args")
_PLACES_SHOWN = 3


@dataclass(frozen=True)
class _Location:
    """Where a value stands in the manifest, and the name that it goes by."""

    path: str = ""
    name: str = ""
    role: NameKind = NameKind.PARAMETER
    parent: str = ""

    @property
    def full_name(self) -> str:
        """Prefix the key above it, which tells `wandb: {key: …}` from any other key."""
        is_nested = self.parent and self.role is NameKind.PARAMETER
        return f"{self.parent}.{self.name}" if is_nested else self.name

    def under(self, key: str, shown: str | None = None) -> "_Location":
        role = self.role
        # A config may also write `environ.NAME`.
        if self.name in _HOLD_VARIABLES or key.partition(".")[0] in _HOLD_VARIABLES:
            role = NameKind.VARIABLE
        return _Location(
            f"{self.path}.{shown or key}".removeprefix("."),
            key,
            role,
            "" if self.name in _HOLD_PARAMETERS else self.name,
        )

    def of_items(self, items: Sequence[Any]) -> Iterator["_Location"]:
        for index in range(len(items)):
            place = _Location(f"{self.path}[{index}]", self.name, self.role, self.parent)
            before = str(items[index - 1])[:100] if index else ""
            if before.startswith("--") and "=" not in before:  # ["--api-key", "abc"]
                place = replace(place, name=before, role=NameKind.FLAG)
            yield place


def _scalars(value: Any, place: _Location) -> Iterator[tuple[_Location, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _scalars(item, place.under(key))
    elif isinstance(value, list):
        for item, at in zip(value, place.of_items(value), strict=True):
            yield from _scalars(item, at)
    else:
        yield place, value


@cache
def _privacy_of(kind: Any) -> dict[str, Privacy | None]:
    """What each field of a dataclass says of itself."""
    hints = get_type_hints(kind, include_extras=True)
    return {name: getattr(hint, "__metadata__", [None])[0] for name, hint in hints.items()}


class Redactor:
    """Redacts one manifest, and remembers what it took out where.

    `redact` and `keep` name parameters, variables or flags. Any other name in `redact` is a word
    to take out, and `keep` may also have the user's or the host's name.
    """

    def __init__(
        self, manifest: Manifest, redact: Sequence[str] = (), keep: Sequence[str] = ()
    ) -> None:
        for name in redact:
            if not words_of(name):
                raise UsageError(f"--redact {name!r} is neither a name nor a word")
            if words_of(name) in map(words_of, keep):
                raise UsageError(f"{name!r} is given to both --redact and --keep; choose one")
        self._manifest, self._variables = manifest, own_variables()
        self._secrets = Secrets(SecretRule(redact, keep))
        names = self._learn_secrets()
        self._words = {
            word: Redaction("[redacted]", "chosen words", f"the word {word!r}")
            for word in redact
            if words_of(word) not in names
        }
        patterns = self._secrets.patterns() | address_patterns()
        patterns |= {word_pattern(word): redaction for word, redaction in self._words.items()}
        code = " ".join({f"{n.workload} {n.params.get('env')}" for n in manifest.cases}).lower()
        self._of_code = TextRedactor(self._secrets, patterns)
        self._of_prose = TextRedactor(self._secrets, patterns | name_patterns(keep, code))
        self._ids = dict(self._changed_ids())
        self._places: dict[Redaction, dict[str, None]] = {}

    def _learn_secrets(self) -> set[tuple[str, ...]]:
        """Returns every name that has a value."""
        settings = [{"settings": notes.settings} for notes in self._manifest.cases]
        scalars = _scalars([self._manifest.config, settings], _Location())
        found = list(
            dict.fromkeys((place.full_name, place.role, value) for place, value in scalars)
        )
        names = [name for name, _, _ in found]
        names += [inner.name for _, _, value in found for inner in named_values(str(value))]
        for benchmark in self._manifest.config["benchmarks"]:
            self._learn_secret_parameters(benchmark)
        for name, role, value in found:
            self._secrets.learn(name, role, value)
        for name, value in self._variables:
            self._secrets.learn(name, NameKind.VARIABLE, value)
        for password in netrc_passwords():
            self._secrets.learn("a .netrc password", NameKind.PARAMETER, password)
        return set(map(words_of, [*names, *dict(self._variables)]))

    def _learn_secret_parameters(self, benchmark: Mapping[str, Any]) -> None:
        scalars = list(_scalars(benchmark, _Location()))
        texts = {value for _, value in scalars if isinstance(value, str)}
        passed = {name for text in texts for name in self._secrets.parameters_in(text)}
        for place, value in scalars:
            if place.name in passed:
                self._secrets.rule.add_value(place.name, value)

    def _changed_ids(self) -> Iterator[tuple[str, str]]:
        """An id starts with the names of its benchmark and its arm."""
        manifest = self._manifest
        named = [(notes.case, [notes.benchmark, notes.arm]) for notes in manifest.cases]
        named += [(notes.comparison, [notes.benchmark]) for notes in manifest.comparisons]
        for old, names in named:
            before = [name for name in names if name is not None]
            after = [self._of_prose.redacted(name)[0] for name in before]
            if after != before:
                yield old, f"{slug('-'.join(after))}-{old.rpartition('-')[2]}"

    def _note(self, redactions: Sequence[Redaction], place: _Location) -> None:
        for redaction in redactions:
            self._places.setdefault(redaction, {})[place.path] = None

    def _scalar(self, value: Any, place: _Location) -> Any:
        rule = self._secrets.rule
        if rule.is_secret(place.full_name, place.role, value):
            redaction = self._secrets.redaction_of(place.name, value)
            self._note([redaction], place)
            return redaction.marker
        if not isinstance(value, str) or rule.is_kept(place.name):
            return value
        return self._text(value, place, is_code=place.name in _NAME_CODE)

    def _text(self, text: str, place: _Location, is_code: bool) -> str:
        redactor = self._of_code if is_code else self._of_prose
        text, redactions = redactor.redacted(text)
        self._note(redactions, place)
        return text

    def _users_values(self, value: Any, place: _Location) -> Any:
        if isinstance(value, list):
            return list(map(self._users_values, value, place.of_items(value)))
        if not isinstance(value, Mapping):
            return self._scalar(value, place)
        cleaned: dict[str, Any] = {}
        for key, item in value.items():
            is_code = key.isidentifier() and place.name not in _HOLD_LABELS
            new_key = self._text(key, place, is_code)
            if new_key in cleaned:  # two names have become one marker
                new_key += f" {len(cleaned) + 1}"
            cleaned[new_key] = self._users_values(item, place.under(key, new_key))
        return cleaned

    def _cleaned(self, value: Any, place: _Location, privacy: Privacy | None = None) -> Any:
        if privacy is Privacy.UNPUBLISHED or value is None:
            return None
        if privacy is Privacy.USER_TEXT:
            return self._users_values(value, place)
        if privacy is Privacy.NAMED_ID and isinstance(value, str):
            return self._ids.get(value, value)
        if isinstance(value, list):
            return list(map(self._cleaned, value, place.of_items(value)))
        if isinstance(value, Mapping):
            return {
                self._cleaned(key, place, privacy): self._cleaned(item, place)
                for key, item in value.items()
            }
        if is_dataclass(value) and not isinstance(value, type):
            fields = {
                name: self._cleaned(getattr(value, name), place.under(name), of_field)
                for name, of_field in _privacy_of(type(value)).items()
            }
            return replace(value, **fields)
        return value

    def redacted(self, samples: Samples) -> tuple[Manifest, Samples]:
        """The manifest as it may be published, and the samples under its ids."""
        manifest = self._cleaned(self._manifest, _Location())
        for word, redaction in self._words.items():
            if redaction not in self._places:  # a typing error must not publish a secret
                raise UsageError(
                    f"--redact {word}: no parameter, variable or flag has this name, and no text "
                    "has this word; check its spelling, or leave it out"
                )
        manifest = replace(manifest, taken_out=self._taken_out())
        return manifest, {self._ids.get(case, case): found for case, found in samples.items()}

    def _taken_out(self) -> TakenOut:
        before = self._manifest.taken_out or TakenOut([], {})
        markers = {redaction.marker for redaction in self._places}
        found = ((self._secrets.marker_of(value), name) for name, value in self._variables)
        return TakenOut(
            sorted({*before.kinds, *self.kinds}),
            {marker: name for marker, name in found if marker and marker in markers}
            | before.variables,
        )

    @property
    def kinds(self) -> list[str]:
        """List the kinds of things that were taken out."""
        return sorted({redaction.kind for redaction in self._places})

    def listing(self) -> Iterator[str]:
        """A line for each thing that was taken out, with its places and never its value."""
        for redaction, places in self._places.items():
            where = ", ".join(list(places)[:_PLACES_SHOWN])
            if len(places) > _PLACES_SHOWN:
                where += f" and {len(places) - _PLACES_SHOWN:,} more"
            yield f"{redaction.subject} is now {redaction.marker} in {where}"


def for_others(results: Results) -> Results:
    """Redact results, so that they may leave this machine."""
    if results.manifest.taken_out or results.manifest.published:
        return results
    return summarise(*Redactor(results.manifest).redacted(results.samples))
