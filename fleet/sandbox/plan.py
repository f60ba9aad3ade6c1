"""Everything that a slot tells its supervisor at the start."""

from dataclasses import dataclass

# The slot's folders that an evaluation may write in. All are put back after each one.
WRITABLE = ("work", "candidate", "tmp", "shm")
# Passed on from the worker where a GPU is granted.
GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Plan:
    caller: int
    root: str
    folder: str
    evaluator: str
    python: str
    scratch: str  # the name that evaluators know the slot's "tmp" by
    takes_text: bool
    imports_once: bool
    memory_mb: int
    processes: int
    file_mb: int
    output_bytes: int
    network: bool
    gpu: bool
    landlock: int  # the ABI to use; 0 for no confinement
    namespaces: bool
    readable: list[str]
    links: dict[str, str]
    devices: list[str]
