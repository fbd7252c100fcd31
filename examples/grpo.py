"""GRPO with TRL: a tiny language model learns to repeat the word that it is given.

The model and its tokenizer are built here, so nothing is downloaded. It needs `pip install trl`.
"""

import argparse
import tempfile
import time

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen2Config, Qwen2ForCausalLM, set_seed
from trl import GRPOConfig, GRPOTrainer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, default=80)
parser.add_argument("--no-checkpointing", action="store_true", help="the same agent, but faster")
parser.add_argument("--wrong-prompts", action="store_true", help="a bug in the reward")
options = parser.parse_args()
set_seed(options.seed)
torch.set_num_threads(1)

WORDS, LENGTH = ["red", "green", "blue", "yellow"], 6
vocabulary = {word: number for number, word in enumerate(["<pad>", "<eos>", "say", *WORDS])}
by_word = Tokenizer(models.WordLevel(vocabulary, unk_token="<pad>"))
by_word.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer = PreTrainedTokenizerFast(
    tokenizer_object=by_word, pad_token="<pad>", eos_token="<eos>", padding_side="left"
)
model = Qwen2ForCausalLM(
    Qwen2Config(
        vocab_size=len(vocabulary),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=2,
        pad_token_id=0,
        eos_token_id=1,
    )
)
generated: list[int] = []
rewards: list[float] = []


def repeats(
    completions: list[str], completion_ids: list[list[int]], word: list[str], **_: object
) -> list[float]:
    """The share of a completion's room that it fills with its own word."""
    asked = word[::-1] if options.wrong_prompts else word
    pairs = zip(completions, asked, strict=True)
    found = [text.split().count(each) / LENGTH for text, each in pairs]
    generated.extend(map(len, completion_ids))
    rewards.append(sum(found) / len(found))
    return found


with tempfile.TemporaryDirectory() as output:
    trainer = GRPOTrainer(
        model=model,
        processing_class=tokenizer,
        reward_funcs=repeats,
        train_dataset=Dataset.from_list([{"prompt": f"say {w}", "word": w} for w in WORDS * 64]),
        args=GRPOConfig(
            output_dir=output,
            seed=options.seed,
            max_steps=options.steps,
            per_device_train_batch_size=64,
            num_generations=8,
            max_completion_length=LENGTH,
            learning_rate=1e-3,
            lr_scheduler_type="constant",
            gradient_checkpointing=not options.no_checkpointing,
            use_cpu=not torch.cuda.is_available(),
            bf16=False,
            report_to="none",
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
        ),
    )
    start = time.perf_counter()
    trainer.train()
    seconds = time.perf_counter() - start
print(f"reward {rewards[0]:.2f} at first, and {rewards[-1]:.2f} at the end")
print(f"{sum(generated)} tokens, at {sum(generated) / seconds:.0f} tokens/s")
