"""Tokens, completions and rewards, on the real transformers and TRL with a tiny model."""

import json

import pytest
from checks import WITHOUT_GC, check, outputs, words
from harness import ROOT
from scripts import PYTHON, run_once

pytestmark = pytest.mark.slow

EXAMPLE = (ROOT / "examples/grpo.py").read_text()
OWN_COUNT = """
import json
json.dump([sum(generated), len(generated), rewards[-1]], open("own.json", "w"))
"""
# From its sixth round on, the reward is turned round.
TURNED = "    return [-each for each in found] if options.late and len(rewards) > 5 else found"
# A later TRL has renamed a private method.
RENAMED = """
import importlib.machinery as machinery
compile_source = machinery.SourceFileLoader.source_to_code
def get_code(loader, name, get=machinery.SourceFileLoader.get_code):
    if name != "trl.trainer.grpo_trainer":
        return get(loader, name)
    source = loader.get_source(name).replace("_calculate_rewards", "_rewards_of")
    return compile_source(loader, source, loader.path)
machinery.SourceFileLoader.get_code = get_code
"""
GENERATE = """
import json, torch
from transformers import GPT2Config, GPT2LMHeadModel
torch.manual_seed(0)
config = GPT2Config(vocab_size=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=1)
model, tokens = GPT2LMHeadModel(config).eval(), 0
prompts = torch.tensor([[0, 0, 3], [4, 5, 6]])
for round in range(10):
    rows = model.generate(
        prompts, attention_mask=(prompts > 0).long(), max_new_tokens=9, do_sample=True,
        num_return_sequences=3, pad_token_id=0,
    )[:, 3:].tolist()
    tokens += sum(row.index(1) + 1 if 1 in row else len(row) for row in rows)
json.dump(tokens, open("own.json", "w"))
"""


def run(project, text, arguments="--steps 4", **params):
    project.write("train.py", f"{WITHOUT_GC}\n{text}")
    own_count = [str(project.write("own.json", ""))]
    return run_once(f"{PYTHON} train.py {arguments}", own_count, **params)


def own(project):
    return json.loads((project.folder / "own.json").read_text())


@pytest.mark.parametrize("trainer", ["GRPO", "RLOO"])
def test_a_trainers_tokens_completions_and_rewards_are_its_own(project, trainer):
    # With a penalty, RLOO would load its reference model by name.
    text = EXAMPLE.replace("GRPO", trainer).replace("bf16=False,", "bf16=False, beta=0.0,")
    found = run(project, text + OWN_COUNT)
    tokens, completions, last_reward = own(project)
    counts, split = found.sample.counts, found.health.split
    assert (next(iter(counts)), found.sample.count) == ("tokens", tokens)
    assert (counts["episodes"], counts["updates"]) == (completions, 4)
    assert counts["prompt_tokens"] == 2 * completions
    assert sum(found.episodes.returns[-64:]) / 64 == pytest.approx(last_reward)
    assert min(split.generating, split.scoring, split.updating) > 0
    assert found.sample.seconds < found.sample.untimed_seconds  # which has the loading


def test_without_a_private_method_the_tokens_are_right_and_there_is_no_return(project):
    found = run(project, RENAMED + EXAMPLE + OWN_COUNT).sample
    assert (found.count, found.final_return) == (own(project)[0], None)


def test_generate_is_counted_in_any_script_without_its_padding(project):
    counts = run(project, GENERATE).sample.counts
    assert (counts["tokens"], counts["episodes"]) == (own(project), 60)


def test_an_endless_training_is_cut_in_tokens(project):
    found = run(project, EXAMPLE, "--steps 1000000", max_steps=2000).sample
    assert (found.training.is_cut, 2000 <= found.count < 2000 + 64 * 6) == (True, True)
    assert found.steady.steps < found.count


def test_rounding_is_close_and_a_reward_that_turns_round_late_is_found(project):
    text = EXAMPLE.replace("    return found", TURNED).replace(
        "options = parser", 'parser.add_argument("--late", action="store_true")\noptions = parser'
    )
    text = text.replace("bf16=False,", 'bf16=False, optim="adamw_torch" + FUSED,')
    fused = "import sys; FUSED = '_fused' * ('--no-checkpointing' in sys.argv)"
    project.write("train.py", f"{WITHOUT_GC}\n{fused}\n{text}")
    honest, wrong = "--no-checkpointing", "--no-checkpointing --late"
    found = check(project, None, "--seed=0", honest, wrong, arguments="--steps 8")
    assert outputs(found) == {honest: "close", wrong: "differ"}
    assert "completions, rewards and the gradients" in words(found[honest])
    assert "in round 6 of Qwen2ForCausalLM, the reward of completion" in words(found[wrong])
