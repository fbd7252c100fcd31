"""The keys of a config. `make schema` writes their JSON schema, for editors, from these models."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
)

from rlbench.config.limits import MOST_SEEDS, Place
from rlbench.config.source import Source, suggestion
from rlbench.model.built_in import BUILT_IN_WORKLOADS
from rlbench.model.codes import Doubt
from rlbench.model.commands import PYTHON_NAME
from rlbench.model.specs import Criteria, LearningRule, Timing


def not_boolean(value: Any) -> Any:
    """Refuse true and false, which pydantic would take for 1 and 0."""
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


NotBoolean = BeforeValidator(not_boolean)
Count = Annotated[int, Field(gt=0), NotBoolean]
Natural = Annotated[int, Field(ge=0), NotBoolean]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), NotBoolean]
Ratio = Annotated[float, Field(ge=1, allow_inf_nan=False), NotBoolean]


class ConfigSection(BaseModel):
    """A part of a config, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class ResourcesConfig(ConfigSection):
    """What to ask of a cluster's scheduler, where the case's own needs are not enough."""

    partition: str | None = None
    gpu_model: str | None = None
    constraint: str | None = None
    extra: str | None = None
    account: str | None = None
    qos: str | None = None
    cpus: Count | None = None
    gpus: Natural | None = None
    mem_mb: Count | None = None
    runtime: Count | None = None


_RESERVED_SUITE_NAMES = ("cache", "published")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _word_or_count(word: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if isinstance(value, str) and not value.lstrip("-").isdigit():
            if value.lower() != word:
                raise ValueError(f"expected a whole number or {word!r}, not {value!r}")
            return word
        return not_boolean(value)

    return BeforeValidator(check)


def normal_device(value: Any) -> str:
    """A device's name as we spell it: `GPU:1` is `cuda:1`."""
    device = re.sub(r"^gpu", "cuda", str(value).strip().lower())
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", device):
        raise ValueError(f"unknown device {value!r}; expected cpu, cuda, cuda:N or mps")
    return device


def _workload(name: str) -> str:
    if name not in BUILT_IN_WORKLOADS and not re.fullmatch(PYTHON_NAME, name):
        hint = suggestion(name, BUILT_IN_WORKLOADS)
        raise ValueError(f"unknown workload {name!r}; {hint} (your own is written module:name)")
    return name


def _function(name: str) -> str:
    if not re.fullmatch(PYTHON_NAME, name):
        raise ValueError(f"write the function as module:name or module:Class.method, not {name!r}")
    return name


def _suite_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name) or name.lower() in _RESERVED_SUITE_NAMES:
        raise ValueError(
            f"{name!r} cannot name a folder in results/; use letters, digits, '.', '_' and '-', "
            f"and neither {' nor '.join(map(repr, _RESERVED_SUITE_NAMES))}"
        )
    return name


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{text!r} is no regular expression: {error}") from None
    return text


def _variable(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


Pattern = Annotated[str, AfterValidator(_pattern)]
Workload = Annotated[str, AfterValidator(_workload)]
Texts = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
MergedParameters = Annotated[
    dict[str, JsonValue], BeforeValidator(lambda value: {} if value is None else value)
]
Sweep = Annotated[
    list[JsonValue], Field(min_length=1), BeforeValidator(_listed, json_schema_input_type=JsonValue)
]


class TimingConfig(ConfigSection):
    """How long and how often each case is timed."""

    processes: Count = Timing.processes
    max_processes: Count = Timing.max_processes
    seconds: Seconds = Timing.seconds
    samples: Annotated[Count | Literal["auto"], _word_or_count("auto")] = "auto"
    warmup: Annotated[Natural | Literal["auto"], _word_or_count("auto")] = "auto"
    max_seconds: Seconds = Timing.max_seconds
    timeout: Seconds = Timing.timeout
    seeds: Annotated[Count, Field(le=MOST_SEEDS)] = Timing.seeds
    resident: Literal["all", "one"] = "all"
    fresh_inputs: bool = Timing.fresh_inputs
    turns: Literal["auto", "runs", "slices"] = "auto"


class ToleranceConfig(ConfigSection):
    """How far two arms' outputs may differ and still count as the same."""

    rtol: Annotated[float, Field(ge=0)] = 0.0
    atol: Annotated[float, Field(ge=0)] = 0.0


def _outputs(value: Any) -> Any:
    if not isinstance(value, dict) and value not in ("identical", "exact", "ignore", "learning"):
        raise ValueError(
            f"expected identical, exact, ignore, learning or {{rtol: …, atol: …}}, not {value!r}"
        )
    return value


class HarnessKeys(ConfigSection):
    """The keys among a case's parameters that the harness takes for itself."""

    workload: Workload | None = None
    args: MergedParameters = Field(default_factory=dict)
    seed: Natural | None = None
    device: Annotated[str, BeforeValidator(normal_device)] = "cpu"
    threads: Annotated[Count | Literal["all"], _word_or_count("all")] = 1
    cpus: Annotated[Count | Literal["all"], _word_or_count("all")] | None = None
    environ: dict[str, Annotated[str, BeforeValidator(_variable)]] = Field(default_factory=dict)
    repeatable: bool = True
    source: Texts = Field(default_factory=lambda: ["."])
    inputs: Texts = Field(default_factory=list)
    writable: Texts | None = None
    revision: str | None = None
    build: str | None = None
    python: str | None = None


HARNESS_KEYS = tuple(HarnessKeys.model_fields)


class ReadConfig(ConfigSection):
    """Regular expressions that take numbers from what a command prints."""

    steps: Pattern | None = None
    final_return: Pattern | None = None


class ProbeConfig(ConfigSection):
    """What the probe cannot find by itself."""

    env: Texts = Field(default_factory=list)
    update: Annotated[str, AfterValidator(_function)] | None = None


class CommandKeys(ConfigSection):
    """The parameters of `workload: command` that do not only fill in its {names}."""

    command: str
    result: Texts = Field(default_factory=list)
    clock: Literal["loop", "whole"] | None = None
    steps: Seconds | None = None
    read: ReadConfig = ReadConfig()
    max_steps: Annotated[Count | Literal["auto"], _word_or_count("auto")] | None = None
    probe: ProbeConfig = ProbeConfig()
    switches: Texts = Field(default_factory=list)


class BenchmarkConfig(ConfigSection):
    """One entry of `benchmarks`: a workload, its cases, and how they are judged."""

    name: Annotated[str, Field(min_length=1)]
    workload: Workload | None = None
    params: MergedParameters = Field(default_factory=dict)
    cases: Annotated[list[MergedParameters], Field(min_length=1)] | None = None
    sweep: Annotated[dict[str, Sweep], Field(min_length=1)] | None = None
    exclude: list[MergedParameters] = Field(default_factory=list)
    timing: TimingConfig = TimingConfig()
    resources: ResourcesConfig = ResourcesConfig()
    compare: Annotated[dict[str, MergedParameters], Field(min_length=2)] | None = None
    paired: bool = False
    profile: bool = False
    outputs: Annotated[
        ToleranceConfig | Literal["identical", "exact", "ignore", "learning"],
        BeforeValidator(_outputs),
    ] = "identical"
    learning_margin: Annotated[float, Field(gt=0, le=1), NotBoolean] = LearningRule.margin
    max_seeds: Annotated[Count, Field(le=100)] = LearningRule.max_seeds
    target_return: Annotated[float, Field(allow_inf_nan=False), NotBoolean] | None = None
    threshold: Ratio = Criteria.threshold
    same_within: Ratio | None = None
    require: Literal["faster", "not-slower"] | None = None
    margin: Ratio = Criteria.margin
    at_most: dict[str, Seconds] = Field(default_factory=dict)
    measure: Texts = Field(default_factory=list)
    undecided: Literal["fail", "pass"] = "fail"
    allow: Annotated[list[Doubt], BeforeValidator(_listed, list[Doubt] | Doubt)] = Field(
        default_factory=list
    )


class CaseChoice(ConfigSection):
    """Picks the cases on one side of a ratio."""

    benchmark: str
    arm: str | None = None
    params: MergedParameters = Field(default_factory=dict)
    per: str | None = None


class RatioConfig(ConfigSection):
    """The time of some cases, set against the time of another."""

    time_of: CaseChoice
    over: CaseChoice
    by: Texts = Field(default_factory=list)


class SuiteConfig(ConfigSection):
    """A whole config."""

    name: Annotated[str, AfterValidator(_suite_name)] = "default"
    title: str | None = None
    seed: Natural = 0
    seed_limit: Count = 4_294_000_000
    timing: TimingConfig = TimingConfig()
    resources: ResourcesConfig = ResourcesConfig()
    targets: dict[str, ResourcesConfig] = Field(default_factory=dict)
    benchmarks: Annotated[list[BenchmarkConfig], Field(min_length=1)]
    ratios: dict[str, RatioConfig] = Field(default_factory=dict)


_MODEL_UNDER: dict[object, type[BaseModel]] = {
    "timing": TimingConfig,
    "resources": ResourcesConfig,
    "outputs": ToleranceConfig,
    "read": ReadConfig,
    "probe": ProbeConfig,
    "time_of": CaseChoice,
    "over": CaseChoice,
}


def first_problem(error: ValidationError, model: type[BaseModel]) -> tuple[Place, str]:
    """The one problem to tell the user about, in their words rather than pydantic's."""
    # A misspelt key also makes the right one missing: the misspelling is the cause.
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    tags = ("ToleranceConfig", "constrained-int", "int")  # name a union's branch, not a key
    place = tuple(part for part in problem["loc"] if part not in tags and "[" not in str(part))
    kind, context = problem["type"], problem.get("ctx", {})
    if kind == "extra_forbidden":
        if place[-1:] != problem["loc"][-1:]:  # the user's own key only looks like a branch
            place = (*place, problem["loc"][-1])
        parent = place[-2] if len(place) > 1 else None
        owner = BenchmarkConfig if isinstance(parent, int) else _MODEL_UNDER.get(parent, model)
        owner = RatioConfig if place[0] == "ratios" and len(place) == 3 else owner
        owner = ResourcesConfig if place[0] == "targets" else owner
        if owner is BenchmarkConfig and place[-1] in HARNESS_KEYS:
            return place, "unknown key here; move it under `params`"
        return place, f"unknown key; {suggestion(place[-1], owner.model_fields)}"
    if kind == "missing":
        return place, "this key is required; add it"
    if kind == "too_short":
        least = context["min_length"]
        need = "is empty; give it a value or remove it" if least == 1 else f"needs {least} or more"
        return place, f"{need}{' arms' if place[-1] == 'compare' else ''}"
    if kind == "value_error":
        return place, str(context["error"])
    message = re.sub(r"^Input should", "must", problem["msg"])
    message = re.sub(r"a valid dictionary( or instance of \w+)?", "a mapping", message)
    message = message.partition(", unable")[0]
    return place, f"{message}, not {problem['input']!r:.60}"


def validate(source: Source) -> SuiteConfig:
    """The config with its defaults filled in. Raises a ConfigError for its first problem."""
    try:
        return SuiteConfig.model_validate(source.values)
    except ValidationError as error:
        raise source.error(*first_problem(error, SuiteConfig)) from None


def schema_text() -> str:
    """The JSON schema of a config, as the text of its file."""
    schema = SuiteConfig.model_json_schema()
    schema["patternProperties"] = {"^x-": {}}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=2) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")
