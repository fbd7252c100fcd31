"""Watches transformers' `generate`, and TRL's trainers for their rewards and other engines."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from rlbench.probe import completions, state, values
from rlbench.probe.completions import Round, TokenSource
from rlbench.probe.log import EventKind
from rlbench.worker.arrivals import for_each_subclass

_TRAINERS = "GRPOTrainer", "RLOOTrainer"
_GENERATE, _SCORE = "_generate", "_calculate_rewards"


class _Calls(threading.local):
    is_inside = False  # one that stands for those that it makes, as to a judge or a draft model
    stops: list[tuple[int, Any]] | None = None  # in `generate`: each length, and the rows then done
    collected: list[Round] | None = None  # in a trainer's call, what `generate` has given it
    unscored: Round | None = None


_calls = _Calls()


def watch_generate(library: Any) -> None:
    """`library` is transformers.generation.utils."""
    generate, criteria = library.GenerationMixin.generate, library.StoppingCriteriaList
    is_done = criteria.__call__

    @functools.wraps(is_done)
    def note_stops(self: Any, input_ids: Any, *given: Any, **named: Any) -> Any:
        done = is_done(self, input_ids, *given, **named)
        if not state.is_traced() and _calls.stops is not None:
            _calls.stops.append((input_ids.shape[-1], done))
        return done

    @functools.wraps(generate)
    def generate_and_count(model: Any, *given: Any, **named: Any) -> Any:
        if state.is_traced() or _calls.stops is not None:
            return generate(model, *given, **named)
        if _calls.is_inside and _calls.collected is None:
            return generate(model, *given, **named)
        source = completions.source_here(type(model).__name__) if not _calls.is_inside else None
        start, stops = completions.begin(), []  # type: ignore[var-annotated]
        _calls.stops = stops
        try:
            result = generate(model, *given, **named)
        finally:
            _calls.stops = None
        arguments = dict(zip(("inputs", "generation_config"), given), **named)
        found = _round_of(model, arguments, getattr(result, "sequences", result), stops, start)
        if found and source:
            result = _with_the_leaders_sequences(source, found, result)
            source.record(found)
        elif found and _calls.collected is not None:
            _calls.collected.append(found)
        return result

    criteria.__call__, library.GenerationMixin.generate = note_stops, generate_and_count


def _with_the_leaders_sequences(source: TokenSource, found: Round, result: Any) -> Any:
    own = getattr(result, "sequences", result)
    theirs = source.in_step(found, own)
    if own is result:
        return theirs
    result.sequences = theirs
    return result


def _round_of(
    model: Any, arguments: dict[str, Any], sequences: Any, stops: list[Any], start: float
) -> Round | None:
    """Take the prompts and the padding off. Returns None if these are no rows of tokens."""

    def setting(name: str) -> Any:
        configs = arguments.get("generation_config"), model.generation_config
        found = arguments.get(name), *(getattr(each, name, None) for each in configs)
        return next((each for each in found if each is not None), None)

    with contextlib.suppress(Exception):  # what the probe cannot read must not break the script
        rows, end = values.as_array(sequences), state.clock()
        prompts = arguments.get("input_ids", arguments.get("inputs"))
        if rows.ndim != 2 or rows.dtype.kind != "i":
            return None
        skipped = 0 if prompts is None else prompts.shape[-1]
        if model.config.is_encoder_decoder:  # its rows begin with a start token, and no prompt
            begun = arguments.get("decoder_input_ids")
            skipped = 1 if begun is None else stops[0][0] - 1
        ends = values.as_array(setting("eos_token_id")).ravel().tolist()
        lengths = np.full(len(rows), rows.shape[1])
        if len(rows) > 1 and (setting("num_beams") or 1) == 1:  # beams change places as they go
            for length, done in reversed(stops):
                lengths[values.flags_by_env(done, len(rows))] = length
        tokens = [_until(ends, row[skipped:n].tolist()) for row, n in zip(rows, lengths)]
        mask = arguments.get("attention_mask")
        if mask is None and prompts is not None:
            pad = setting("pad_token_id")  # it masks that token, unless it is also the end's
            mask = values.as_array(prompts) != (-1 if pad is None or pad in ends else int(pad))
        return Round(start, end, tokens, 0 if mask is None else int(mask.sum()))
    return None


def _until(ends: list[int], tokens: list[int]) -> list[int]:
    return tokens[: next((at + 1 for at, each in enumerate(tokens) if each in ends), len(tokens))]


def watch_trainers(library: Any) -> None:
    """Their methods are private. Without them, `generate` counts, and no reward is seen."""
    for trainer in (getattr(library, name) for name in _TRAINERS if hasattr(library, name)):
        if missing := [each for each in (_GENERATE, _SCORE) if not hasattr(trainer, each)]:
            trainer.train = _noting(f"{trainer.__name__}.{missing[0]}", trainer.train)
        else:
            for_each_subclass(trainer, _watch_trainer)
            state.before_the_end.append(_record_unscored)


def _note_unseen_rewards(method: str) -> None:
    state.log.write(EventKind.REWARDS_UNSEEN, 0, state.clock(), payload=method.encode())


def _noting(missing: str, train: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(train)
    def note_and_train(*given: Any, **named: Any) -> Any:
        _note_unseen_rewards(missing)
        return train(*given, **named)

    return note_and_train


def _watch_trainer(cls: type) -> None:
    for name, watch in ((_GENERATE, _generate), (_SCORE, _score)):
        if inspect.isfunction(original := vars(cls).get(name)):
            setattr(cls, name, _outermost(watch, original))


def _outermost(watch: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(trainer: Any, *given: Any, **named: Any) -> Any:
        call = functools.partial(original, trainer, *given, **named)
        if _calls.is_inside:
            return call()
        _calls.is_inside = True
        try:
            return watch(trainer, call)
        finally:
            _calls.is_inside, _calls.collected = False, None

    return method


def _source_of(trainer: Any) -> TokenSource:
    return completions.source_of_a_trainer(type(trainer.model).__name__, trainer.model.training)


def _generate(trainer: Any, call: Callable[[], Any]) -> Any:
    _record_unscored()
    source, start = _source_of(trainer), completions.begin()
    collected: list[Round] = []
    _calls.collected = collected
    result = call()
    found = Round(start, state.clock(), [], sum(each.prompt_tokens for each in collected))
    found.tokens = [tokens for each in collected for tokens in each.tokens]
    if isinstance(result, tuple) and len(result) > 1 and all(map(_is_token_lists, result[:2])):
        found.prompt_tokens, found.tokens = sum(map(len, result[0])), _generated(result)
    result = source.in_step(found, result)
    _calls.unscored, found.source = found, source
    return result


def _is_token_lists(value: Any) -> bool:
    rows = value if isinstance(value, list) else [None]
    return all(isinstance(row, list) and all(type(e) is int for e in row[:1]) for row in rows)


def _generated(result: tuple[Any, ...]) -> list[list[int]]:
    """A completion also holds what tools answered. GRPO's third result then masks that."""
    masks = result[2] if len(result) > 2 and _is_token_lists(result[2]) else []
    if list(map(len, masks)) != list(map(len, result[1])):
        return list(map(list, result[1]))
    return [list(itertools.compress(*pair)) for pair in zip(result[1], masks)]


def _score(trainer: Any, call: Callable[[], Any]) -> Any:
    start, by_function = state.clock(), call()
    if found := _calls.unscored:
        with contextlib.suppress(Exception):  # it is then recorded with no rewards
            weights, count = values.as_array(trainer.reward_weights), len(found.tokens)
            # It has gathered the rewards of all ranks.
            of_all = np.nansum(values.as_array(by_function) * weights, axis=1)
            by_rank = of_all.reshape(trainer.accelerator.num_processes, count)
            found.rewards = by_rank[trainer.accelerator.process_index].tolist()
        found.scoring = start, state.clock()
        _record_unscored()
    return by_function


def _record_unscored() -> None:
    found, _calls.unscored = _calls.unscored, None
    if found and found.source:
        if found.rewards is None:
            _note_unseen_rewards(_SCORE)
        found.source.record(found)
