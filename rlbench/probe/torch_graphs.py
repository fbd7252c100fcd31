"""Follows torch.compile and CUDA graphs, and keeps the probe out of the graphs of a timed run.

Where a wrapper of ours is traced or captured, it passes the call on, and only asks to be told of
each run of that graph. A watched run may break Dynamo's graph there instead, to see the values.
"""

from __future__ import annotations

import functools
import os
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar

from rlbench.model.cut import STEPS
from rlbench.probe import state
from rlbench.probe.compiling import Compiling
from rlbench.probe.log import EventKind
from rlbench.worker.places import is_harness

F = TypeVar("F", bound="Callable[..., Any]")
_ACTS = "_rlbench_acts"  # the attribute of a graph that lists what is done after each of its runs

has_compiled = False
has_other_graphs = False  # than the script would have without us
has_an_env = False  # in a graph
captured: Any = None  # the CUDA graph that is being captured
_compiling = Compiling()
_is_compiling: Callable[[], bool] = bool
_graph_break: Callable[[], None] = tuple  # type: ignore[assignment]


def at_trace_time(function: F) -> F:
    """Have Dynamo call a function while it traces, and leave it out of the graph."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def _acts() -> list[Callable[[], None]]:
    """Return the list of the graph that is being traced or captured."""
    graph: Any = captured or types.SimpleNamespace()
    if _compiling.depth:
        tracer = sys.modules["torch._dynamo.symbolic_convert"].InstructionTranslator.current_tx()
        graph = tracer.output
    return vars(graph).setdefault(_ACTS, [])


@at_trace_time
def after_each_run(act: Callable[[], None]) -> bool:
    """Call `act` after each run of the graph that is being traced or captured."""
    _acts().append(act)
    return True


@at_trace_time
def begin_env_step() -> int:
    """An env's step is part of a graph, so only a watched run can count it."""
    global has_an_env, has_other_graphs
    has_other_graphs |= state.is_watched and not captured
    if not has_an_env:
        has_an_env = True
        if state.after_work:
            state.after_work(0)  # a profiler attaches here
        if state.is_cut and state.settings.unit in (None, STEPS):
            state.after_steps = _cut_point
        state.log.write(EventKind.COMPILED_WORK, 0, state.clock())
    return len(_acts())


@at_trace_time
def end_env_step(acts_before: int) -> bool:
    """Return whether the step was the env's own, and did not go on to another env."""
    if is_its_own := len(_acts()) == acts_before:
        _acts().append(_after_a_step_in_a_graph)
    return is_its_own


def _after_a_step_in_a_graph() -> None:
    if state.after_steps is _cut_point and not state.is_watched:
        _cut_point(1)


def _cut_point(steps: int) -> None:
    """Each call of an env is one, so a timed run can end where the watched one did."""
    state.log.write(EventKind.CUT_POINT, 0, state.clock())
    if state.after_work:
        state.after_work(steps if state.is_watched else 1)


def break_if_watched() -> None:
    """Have Dynamo leave the calling wrapper out of its graph, so that it is called as usual."""
    if state.is_watched and _is_compiling():
        _graph_break()


def watch_torch(torch: Any) -> None:
    """Follow `torch.compile`, whose first call takes seconds, and the CUDA graphs."""
    if compile_ := getattr(torch, "compile", None):

        @functools.wraps(compile_)
        def compile_off_the_clock(*given: Any, **named: Any) -> Any:
            if state.is_traced():
                return compile_(*given, **named)
            _compiling.begin("")
            try:
                may_break = {"fullgraph": False} if state.is_watched else {}
                return compile_(*given, **{**named, **may_break})
            finally:
                _compiling.end()

        torch.compile = compile_off_the_clock
    if hasattr(torch.cuda, "CUDAGraph"):
        _watch_cuda_graphs(torch.cuda.CUDAGraph)


def _capturing(graph: Any) -> None:
    global captured
    captured = graph
    state.is_traced = _is_compiling if graph is None else lambda: True


def _watch_cuda_graphs(kind: Any) -> None:
    begin, end, replay = kind.capture_begin, kind.capture_end, kind.replay

    def capture_begin(graph: Any, *given: Any, **named: Any) -> None:
        begin(graph, *given, **named)
        vars(graph)[_ACTS] = []
        _capturing(graph)

    def capture_end(graph: Any, *given: Any, **named: Any) -> None:
        _capturing(None)
        end(graph, *given, **named)

    def replay_and_act(graph: Any) -> None:
        replay(graph)
        for act in vars(graph).get(_ACTS, ()):
            act()

    kind.capture_begin, kind.capture_end, kind.replay = capture_begin, capture_end, replay_and_act


def watch_dynamo(dynamo: Any) -> None:
    """`dynamo` is torch._dynamo, which has had all that is needed here since torch 2.3."""
    global _graph_break, _is_compiling
    compiler: Any = getattr(sys.modules["torch"], "compiler", None)
    _is_compiling = getattr(compiler, "is_dynamo_compiling", None) or dynamo.is_compiling
    state.is_traced, _graph_break = _is_compiling, dynamo.graph_break
    if hasattr(dynamo, "callback_handler"):
        _time_frames(dynamo.convert_frame)
        _time_lazy_compiles(dynamo.callback_handler)
        _skip_our_frames(dynamo.trace_rules)
        _act_after_graphs(dynamo.output_graph.OutputGraph)


def _begin_compiling(function: str) -> None:
    global has_compiled
    has_compiled = True
    if (cuda := sys.modules["torch"].cuda).is_initialized() and not captured:
        cuda.synchronize()  # or it would go on working while the clock stands still
    _compiling.begin(function)


def _time_frames(library: Any) -> None:
    """`library` is torch._dynamo.convert_frame."""
    compile_frame = library._compile

    @functools.wraps(compile_frame)
    def compile_off_the_clock(code: types.CodeType, *given: Any, **named: Any) -> Any:
        _begin_compiling(
            f"{code.co_name} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"
        )
        try:
            return compile_frame(code, *given, **named)
        finally:
            _compiling.end()

    library._compile = compile_off_the_clock


def _time_lazy_compiles(handler: Any) -> None:
    """A backward pass is compiled when it first runs, and has no name.

    These are no callbacks of the handler's, since `torch.compiler.reset` forgets those.
    """
    start, end = handler.run_start_callbacks, handler.run_end_callbacks

    def on_start(*given: Any) -> None:
        _begin_compiling("")
        start(*given)

    def on_end(*given: Any) -> None:
        end(*given)
        _compiling.end()

    handler.run_start_callbacks, handler.run_end_callbacks = on_start, on_end


def _skip_our_frames(rules: Any) -> None:
    """After a graph break, Dynamo compiles each function that is called. Ours must just run."""
    check = rules.check

    def check_ours_first(code: Any, *given: Any, **named: Any) -> bool:
        is_ours = isinstance(code, types.CodeType) and is_harness(code.co_filename)
        return is_ours or bool(check(code, *given, **named))

    rules.check = check_ours_first


def _act_after_graphs(kind: Any) -> None:
    compile_graph = kind.call_user_compiler

    def compile_with_acts(graph: Any, *given: Any, **named: Any) -> Any:
        compiled, acts = compile_graph(graph, *given, **named), vars(graph).get(_ACTS)

        @functools.wraps(compiled)
        def run_and_act(*inputs: Any) -> Any:
            outputs = compiled(*inputs)
            for act in acts or ():
                act()
            return outputs

        return run_and_act if acts else compiled

    kind.call_user_compiler = compile_with_acts
