import numpy as np
import pytest
from harness import ONCE
from stepping import build, play, repeatable_counts

ENGINES = ("mujoco", "motrixsim", pytest.param("mjx", marks=pytest.mark.slow))
MODEL = """
<mujoco>
  <!-- ---- Rocks & stones. No XML parser takes this, and MuJoCo does. ---- -->
  <compiler meshdir="meshes"/>
  <asset><mesh name="rock" file="rock.obj"/></asset>
  <include file="parts/body.xml"/>
</mujoco>
"""
BODY = """
<mujoco><worldbody>
  <body pos="0 0 10"><freejoint/><geom type="mesh" mesh="rock"/></body>
</worldbody></mujoco>
"""
ROCK = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


@pytest.fixture
def rock(project):
    project.write("rock.xml", MODEL)
    project.write("parts/body.xml", BODY)
    project.write("meshes/rock.obj", ROCK)
    return project


@pytest.mark.parametrize("engine", ENGINES)
def test_the_cart_pole_falls_and_starts_again(engine):
    workload = build("cartpole.xml", backend=engine, policy="constant", action=3, steps=200)
    counts, outputs, _ = play(workload)
    assert counts["episodes"] >= 8
    assert (np.abs(outputs["observations"][:, :2]) <= [0.8, 0.2]).all()


@pytest.mark.parametrize("engine", ENGINES)
def test_the_crawler_rests_on_the_floor_and_runs_repeat(engine):
    workload = build("crawler.xml", backend=engine, steps=100, env_kwargs={"substeps": 4})
    heights = play(workload)[1]["observations"][:, 2]
    assert ((heights > 0) & (heights < 1)).all()
    counts = repeatable_counts(workload)
    assert (counts["steps"], counts["frames"]) == (400, 1600)


@pytest.mark.parametrize("engine", ENGINES)
def test_any_file_with_substeps_obeys_gravity(rock, engine):
    outputs = play(build("rock.xml", backend=engine, steps=10, env_kwargs={"substeps": 5}))[1]
    np.testing.assert_allclose(outputs["observations"][:, 9], -9.81 * 50 * 0.002, atol=0.03)


@pytest.mark.parametrize("engine", ["mujoco", pytest.param("mjx", marks=pytest.mark.slow)])
def test_a_model_that_diverges_fails_and_leaves_no_log(project, engine):
    joint = '<joint type="slide" stiffness="1e9" springref="1"/><geom size=".01"/>'
    world = f'<option timestep="0.05"/><worldbody><body>{joint}</body></worldbody>'
    project.write("spring.xml", f"<mujoco>{world}</mujoco>")
    with pytest.raises(ValueError, match=r"The simulation is unstable|diverged"):
        play(
            build("spring.xml", backend=engine, env_kwargs={"substeps": 20, "max_episode_steps": 2})
        )
    assert [path.name for path in project.folder.iterdir()] == ["spring.xml"]


def test_mujocos_threads_change_nothing():
    one, two = (play(build("crawler.xml", threads=threads, steps=50))[2] for threads in (1, 2))
    assert one == two


@pytest.mark.slow
def test_editing_the_file_an_include_or_an_asset_measures_again(rock):
    rock.configure({"name": "a", "workload": "steps", "params": {"env": "rock.xml"}}, timing=ONCE)
    rock.run()
    assert rock.run("-n").timed == []
    for name in ("rock.xml", "parts/body.xml", "meshes/rock.obj"):
        text = (rock.folder / name).read_text()
        rock.write(name, text + "\n")
        assert len(rock.run("-n").timed) == 1
        rock.write(name, text)
