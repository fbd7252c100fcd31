"""What publishing takes out of a config, what it leaves, and what reproducing puts back."""

import os
import shutil
import socket
from dataclasses import replace
from functools import cache

import pytest
from edited_results import FIXTURES

from rlbench.cli import main
from rlbench.errors import UsageError
from rlbench.publishing.derived import read_results
from rlbench.publishing.privacy import Redactor
from rlbench.publishing.restoring import Restorer

COMMIT = "7a00b56c1d2e3f405162738495a6b7c8d9e0f1a2"
RANDOM = "Zq81mKd93Lx07pWb42Tn"


@pytest.fixture(autouse=True)
def root_on_atlas(monkeypatch, project):
    monkeypatch.setattr(os, "environ", {"LOGNAME": "root", "HOME": "/root", "GITHUB_SHA": COMMIT})
    monkeypatch.setattr(socket, "gethostname", lambda: "atlas.lab.example")


@cache
def some_manifest():
    return read_results(FIXTURES / "results-v1").manifest


def publish(benchmark, reason=None, **choices):
    case = replace(some_manifest().cases[0], reason=reason)
    manifest = replace(some_manifest(), config={"benchmarks": [benchmark]}, cases=[case])
    redactor = Redactor(manifest, **choices)
    return redactor, redactor.redacted({})[0]


def published(benchmark, **choices):
    return publish(benchmark, **choices)[1].config["benchmarks"][0]


def published_reason(reason, benchmark=None, **choices):
    return publish(benchmark or {}, reason, **choices)[1].cases[0].reason


def reproduced(benchmark, shell, **choices):
    _, manifest = publish(benchmark, **choices)
    os.environ.update(shell)
    return Restorer(manifest.taken_out).restored(manifest.config)["benchmarks"][0]


@pytest.mark.parametrize(
    "benchmark",
    [
        {"name": "root-parallel", "workload": "root:Atlas", "params": {"root_noise": 0.25}},
        {
            "params": {
                "root": "data/roots",
                "texture": "atlas.png",
                "of": "env.root",
                "by": "chroot",
            }
        },
        {"params": {"pad_token": "<pad>", "think_token": "hmmmm", "max_tokens": 512}},
        {"params": {"tokenizer": "gpt2-large", "obs_key": "pixels", "first_pass": "coarse"}},
        {"params": {"use_auth_token": True, "secret_size": 4, "api_key": None}},
        {"environ": {"PAD_TOKEN": "padding", "THINK_TOKEN": "<think>", "HF_TOKEN": ""}},
        {"command": "python t.py --root {root} --eos-token END root=1 --pad_token=<pad>"},
        {"command": "python t.py --no-password --token --api-key $KEY"},
        {"revision": COMMIT},
        {"params": {"sort": {"key": "episode_return"}, "obs.key": "pixels"}},
        {"url": f"https://git.example/a/b/raw/{COMMIT}/PongNoFrameskip-v4.pt?ref={COMMIT}"},
        {"url": "https://hub.example/Llama2Instruct70B/resnet50-0676ba61.pth?download=true"},
        {"command": "python t.py --task risk-sensitive-distributional-reinforcement-learning"},
        {"command": "python t.py --bypass cache --low-pass butter --num-pass 5000 --pw 0.5"},
        {"environ": {"PWD": "/project", "OLDPWD": "/before", "GIT_ASKPASS": "helper"}},
    ],
    ids=range(15),
)
def test_ordinary_words_stay(benchmark):
    redactor, manifest = publish(benchmark)
    assert (manifest.config["benchmarks"], redactor.kinds) == ([benchmark], [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("root's run on atlas.", "[user]'s run on [host]."),
        ("ssh root@atlas", "ssh [user]@[host]"),
        ("at ATLAS.lab.example:22", "at [host]:22"),
        ("/scratch/root/runs", "/scratch/[user]/runs"),
        ("/scratch/root_noise/root-parallel", "/scratch/root_noise/root-parallel"),
        ("/root/data or /home/ada/x", "~/data or ~/x"),
        ("ask ada@lab.example", "ask [email]"),
    ],
)
def test_a_name_goes_where_it_stands_as_one(text, expected):
    assert published_reason(text) == expected


@pytest.mark.parametrize(
    "benchmark",
    [
        {"params": {"api_key": "hunter2"}},
        {"params": {"logger": {"apiKey": "hunter2"}}},
        {"sweep": {"db_password": ["hunter2"]}},
        {"params": {"hf_token": "hunter2"}},
        {"params": {"args": ["--api-key", "hunter2"]}},
        {"params": {"url": "postgres://ada:hunter2@db/runs"}},
        {"params": {"url": "https://db.example/runs?a=1&api_key=hunter2"}},
        {"environ": {"HF_TOKEN": "hunter2"}},
        {"environ": {"PGPASSWORD": "hunter2"}},
        {"command": "HF_TOKEN=hunter2 python t.py"},
        {"command": "python t.py --password hunter2 --steps 5"},
        {"command": "python t.py --api_key='hunter2'"},
        {"command": "python t.py wandb.api_key=hunter2"},
        {"command": """python t.py --log '{"password": "hunter2"}'"""},
        {"command": "curl -H 'Authorization: Bearer hunter2' localhost"},
        {"command": "python t.py --api-key {k}", "params": {"k": "hunter2"}},
        {"command": "python t.py +logger.wandb.key=hunter2"},
        {"command": "python t.py --comet.token hunter2"},
        {"params": {"wandb": {"key": "hunter2"}}},
        {"sweep": {"wandb.key": ["hunter2"]}},
    ],
    ids=range(20),
)
def test_a_secret_goes_from_the_config_and_from_an_error_that_repeats_it(benchmark):
    redactor, manifest = publish(benchmark, reason="hunter2 was refused")
    assert "hunter2" not in f"{manifest} {list(redactor.listing())}"
    assert (manifest.cases[0].reason, redactor.kinds) == ("[secret 1] was refused", ["secrets"])


@pytest.mark.parametrize("short", ["pass", "pwd", "pw", "passw", "pswd", "pass2", "pass-word"])
def test_a_passwords_short_form_goes_in_every_spelling(short):
    joined = [
        short,
        f"db-{short}",
        f"db_{short}",
        f"db.{short}",
        f"db{short}",
        f"db{short.title()}",
    ]
    for name in (*joined, *map(str.upper, joined)):
        spellings = [
            f"--{name}=@",
            f"--{name} @",
            f"-{name} '@'",
            f"+{name}=@",
            f'{{"{name}": "@"}}',
        ]
        for text in spellings:
            shown = published({"command": f"t.py {text}".replace("@", "hunter2")})
            assert shown == {"command": f"t.py {text}".replace("@", "[secret 1]")}
        assert published({"params": {name: "hunter2"}}) == {"params": {name: "[secret 1]"}}


def test_a_doubtful_name_holds_a_secret_if_its_value_looks_random():
    assert published({"params": {"my_token": RANDOM}}) == {"params": {"my_token": "[secret 1]"}}


def test_a_parameter_that_one_command_passes_as_a_secret_is_none_elsewhere():
    passes, other = {"command": "t.py --api-key {k}", "k": "hunter2"}, {"k": 5}
    manifest = replace(some_manifest(), config={"benchmarks": [passes, other]})
    after, _ = Redactor(manifest).redacted({})
    assert after.config["benchmarks"] == [passes | {"k": "[secret 1]"}, other]


def test_a_short_secret_goes_only_from_beside_its_name():
    command = {"command": "python test.py --password test --split test"}
    assert published(command) == {"command": "python test.py --password [secret 1] --split test"}


def test_a_secret_in_a_url_ends_with_its_field():
    url = "https://db.example/?api_key=hunter2&split=test"
    assert published({"url": url}) == {"url": url.replace("hunter2", "[secret 1]")}


def test_the_user_names_more():
    benchmark = {"name": "for-acme", "params": {"site": "north", "price": 12}}
    assert published(benchmark, redact=["site", "price", "ACME"]) == {
        "name": "for-[redacted]",
        "params": {"site": "[secret 1]", "price": "[secret number 2]"},
    }


def test_the_user_names_fewer():
    benchmark = {"command": "t.py --api-key demo-key", "params": {"secret": "maze", "at": "root"}}
    assert published(benchmark, keep=["api_key", "secret", "root"]) == benchmark
    assert published_reason("root on atlas", keep=["atlas"]) == "[user] on atlas"


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"redact": ["stie"]}, "check its spelling"),
        ({"redact": ["--"]}, "neither a name nor a word"),
        ({"redact": ["api_key"], "keep": ["API_KEY"]}, "both"),
    ],
)
def test_a_choice_that_cannot_be_meant_is_refused(choices, message):
    with pytest.raises(UsageError, match=message):
        publish({"params": {"site": "north"}}, **choices)


def test_the_listing_says_what_went_from_where():
    redactor, _ = publish({"params": {"api_key": "hunter2"}}, reason="root may not use hunter2")
    assert list(redactor.listing()) == [
        "the value of api_key is now [secret 1] in config.benchmarks[0].params.api_key, "
        "cases[0].reason",
        "your user name is now [user] in cases[0].reason",
    ]


def test_publish_takes_the_choices_and_lists_what_went(project, capsys):
    shutil.copytree(FIXTURES / "results-v1", "results/old")
    project.edit("results/old/manifest.json", "of the first release", "of root on atlas")
    assert main(["publish", "old", "new", "--redact", "size", "--keep", "atlas"]) == 0
    assert "the value of size is now [secret number 1] in config." in capsys.readouterr().out
    assert project.results("published/new").manifest["title"] == "Results of [user] on atlas"
    assert main(["verify", "results/published/new"]) == 0


@pytest.mark.parametrize(
    ("form", "variable"),
    [
        ("HF_TOKEN={} python t.py", "HF_TOKEN"),
        ("python t.py --api-key {} --steps 5", "API_KEY"),
        ("python t.py --password={}", "PASSWORD"),
    ],
)
@pytest.mark.parametrize(("own", "quoted"), [("mine", "mine"), ("my own", "'my own'")])
def test_reproducing_takes_a_commands_secret_from_the_shell(form, variable, own, quoted):
    benchmark = {"command": form.format("hunter2")}
    with pytest.raises(UsageError, match=f"set the environment variable {variable},"):
        reproduced(benchmark, {})
    assert reproduced(benchmark, {variable: own}) == {"command": form.format(quoted)}


def test_reproducing_gives_a_number_back_as_one_and_paths_to_the_new_user():
    benchmark = {"params": {"price": 12, "data": "/root/data", "out": "/scratch/root"}}
    shell = {"price": "15", "LOGNAME": "ada", "HOME": "/home/ada"}
    assert reproduced(benchmark, shell, redact=["price"]) == {
        "params": {"price": 15, "data": "/home/ada/data", "out": "/scratch/ada"}
    }


def test_one_variable_does_not_stand_for_two_secrets():
    with pytest.raises(UsageError, match="several values"):
        reproduced({"sweep": {"api_key": ["first", "second"]}}, {"API_KEY": "mine"})


@pytest.mark.parametrize(
    "benchmark",
    [
        {"command": f"t.py --init 'https://b.example/ppo.pt?X-Amz-Signature={RANDOM}&a=1'"},
        {"command": f"t.py --data 'https://b.example/d?sv=1&sig={RANDOM}'"},
        {"command": f"t.py --notify https://b.example/services/T0A/{RANDOM}"},
        {"environ": {"ALERTS": f"https://b.example/api/{RANDOM}/send"}},
    ],
    ids=range(4),
)
def test_a_url_that_gives_access_goes_and_so_does_an_error_that_quotes_its_secret(benchmark):
    _, manifest = publish(benchmark, reason=f"no answer from /{RANDOM}, or from {RANDOM[:17]}…")
    assert RANDOM[:12] not in str(manifest)


@pytest.mark.parametrize(
    "token",
    [f"hf_{RANDOM * 2}"[:37], f"ghp_{RANDOM * 2}"[:40], f"sk-ant-api03-{RANDOM * 4}", "AKIA" * 5],
    ids=range(4),
)
def test_a_known_shape_goes_wherever_it_is_quoted(token):
    assert published_reason(f"KeyError: ('{token}', 5).") == "KeyError: ('[secret 1]', 5)."


@pytest.mark.parametrize("file", [".env", "deep/secrets.env"])
def test_a_secret_of_an_env_file_goes_and_comes_back_from_one(project, file):
    project.write(".gitignore", "*.env")
    project.write("deep/kept.txt", "")
    project.commit()
    project.write(file, f"\ufeffexport WANDB_API_KEY='{'ab12' * 10}' # mine\r\nENV_ID=CartPole-v1")
    _, manifest = publish({"command": f"t.py {'ab12' * 10}"}, f"CartPole-v1 got {'ab12' * 10}")
    assert manifest.cases[0].reason == "CartPole-v1 got [secret 1]"
    project.write(file, "WANDB_API_KEY=theirs")
    assert Restorer(manifest.taken_out).restored(manifest.config) == {
        "benchmarks": [{"command": "t.py theirs"}]
    }


def test_a_nested_secret_comes_back_from_the_variable_of_its_whole_name():
    benchmark = {"params": {"wandb": {"key": "hunter2"}}}
    assert reproduced(benchmark, {"WANDB_KEY": "mine"}) == {"params": {"wandb": {"key": "mine"}}}


@pytest.mark.parametrize(
    ("user", "text", "expected"),
    [
        ("user1984", "/tmp/wandb-user1984 user1984_runs", "/tmp/wandb-[user] [user]_runs"),
        ("user1984", "ppo_gpubox7_1 on gpubox72", "ppo_[host]_1 on gpubox72"),
        ("smith", "smith_runs by a blacksmith", "[user]_runs by a blacksmith"),
        ("walker", "walker_walk", "walker_walk"),
    ],
)
def test_a_distinctive_name_goes_from_inside_a_longer_word(user, text, expected):
    os.environ.update(LOGNAME=user, HOSTNAME="gpubox7")
    assert published_reason(text) == expected
