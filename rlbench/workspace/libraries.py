"""Where known libraries keep their files: which folders all runs share, and which are private."""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Iterator, Mapping
from string import Template

# Each attempt has its own compile caches, so a warm-up is cold and no stale kernel can be loaded.
CACHES_ALWAYS_KEPT = (
    *("NUMBA_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR"),
    "TORCH_EXTENSIONS_DIR",
)
COMPILE_CACHES = (*CACHES_ALWAYS_KEPT, "JAX_COMPILATION_CACHE_DIR")

# These are real and shared.
# $CACHE, $CONFIG and $DATA stand for the XDG folders. Where a variable may name a folder that holds
# other things too, only the library's own part of that folder is listed.
_PLACES = {
    "pip": "$CACHE/pip $PIP_CACHE_DIR",
    "uv": "$CACHE/uv $CONFIG/uv $DATA/uv $UV_CACHE_DIR $UV_PYTHON_INSTALL_DIR",
    "Hugging Face": """
        $CACHE/huggingface $HF_HOME/hub $HF_HOME/xet $HF_HOME/datasets $HF_HOME/modules
        $HF_HOME/assets $HF_HOME/token $HF_HOME/stored_tokens $HF_HUB_CACHE $HUGGINGFACE_HUB_CACHE
        $HF_XET_CACHE $HF_DATASETS_CACHE $HF_MODULES_CACHE $TRANSFORMERS_CACHE""",
    "torch": "$CACHE/torch $TORCH_HOME/hub",
    "CUDA": "~/.nv $CACHE/nvidia $CUDA_CACHE_PATH",
    "Warp": "$CACHE/warp $WARP_CACHE_PATH",
    "matplotlib": "$CACHE/matplotlib $CONFIG/matplotlib ~/.matplotlib $MPLCONFIGDIR",
    "W&B": """
        $CACHE/wandb $CONFIG/wandb $DATA/wandb $WANDB_DIR/wandb $WANDB_CONFIG_DIR/settings
        $WANDB_CACHE_DIR/artifacts $WANDB_CACHE_DIR/logs $WANDB_CACHE_DIR/wandb
        $WANDB_DATA_DIR/artifacts/staging""",
    "Omniverse": """
        $CACHE/ov $DATA/ov ~/.nvidia-omniverse /dev/shm/sem.carbonite-sharedmemory
        $SITE/isaacsim/kit/cache $SITE/isaacsim/kit/data $SITE/isaacsim/kit/logs
        $SITE/omni/cache $SITE/omni/data $SITE/omni/logs""",
    "rendering and sound": """
        $CACHE/fontconfig $CACHE/mesa_shader_cache $CACHE/mesa_shader_cache_db $CACHE/dconf
        $CONFIG/pulse $XDG_RUNTIME_DIR/pulse $XDG_RUNTIME_DIR/dconf""",
    "conda": """
        $CACHE/conda $CACHE/mamba $DATA/mamba/pkgs ~/.conda/pkgs ~/.conda/environments.txt
        ~/.mamba/pkgs ~/micromamba/pkgs $MAMBA_ROOT_PREFIX/pkgs $CONDA_PKGS_DIRS
        $CONDA_EXE/../../pkgs""",
    "Cargo": """
        ~/.cargo/registry ~/.cargo/git ~/.cargo/.package-cache ~/.cargo/.package-cache-mutate
        ~/.cargo/.global-cache""",
}
_XDG = {"CACHE": "~/.cache", "CONFIG": "~/.config", "DATA": "~/.local/share"}


def library_places(variables: Mapping[str, str], environment: str) -> set[str]:
    """Return their real paths, also those that are missing. `environment` is the case's Python."""
    sites = glob.glob(os.path.join(glob.escape(environment), "lib", "python*", "site-packages"))
    known = {name: value for name, value in variables.items() if value}
    known["SITE"] = next(iter(sites), os.devnull)
    moved = {name: known.get(f"XDG_{name}_HOME", usual) for name, usual in _XDG.items()}
    return {*_filled(known | _XDG), *_filled(known | moved)}  # not all libraries obey XDG


def holders_of_all_kinds(variables: Mapping[str, str]) -> list[str]:
    """List the XDG folders, which are no one library's even if its variable names them."""
    folders = [*_XDG.values(), *(variables.get(f"XDG_{name}_HOME") for name in _XDG)]
    return [os.path.realpath(os.path.expanduser(folder)) for folder in folders if folder]


def _filled(values: Mapping[str, str]) -> Iterator[str]:
    for place in " ".join(_PLACES.values()).split():
        with contextlib.suppress(KeyError):  # its variable is not set
            yield os.path.realpath(os.path.expanduser(Template(place).substitute(values)))
