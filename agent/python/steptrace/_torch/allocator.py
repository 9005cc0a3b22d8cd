"""The CUDA allocator's peak for each step. Reading it does not wait for the GPU.

A step's peak can be had only by resetting the allocator's. So the peaks from before each reset are
kept, and put back into what the program reads, until the program resets them itself.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from steptrace import _hooks, _probe

# A process seldom takes up another device, and looking costs as much as reading one.
_SAMPLES_BETWEEN_SCANS = 64

Stats = dict[Any, Any]


def _raise_peaks(stats: Stats, earlier: Stats) -> Stats:
    for key, before in earlier.items():
        if type(before) is dict and key in stats:
            if "peak" not in before:
                _raise_peaks(stats[key], before)
            elif before["peak"] > stats[key]["peak"]:
                stats[key]["peak"] = before["peak"]
    return stats


def _describe(device: int) -> None:
    """This joins the process to what NVML says of its GPU, with CUPTI or without."""
    gpu = torch.cuda.get_device_properties(device)
    prefix = "MIG" if "MIG" in gpu.name else "GPU"
    _probe.gpu(device, f"{prefix}-{gpu.uuid}", gpu.name, gpu.total_memory)


class _Sampler:
    def __init__(self) -> None:
        self.read = torch._C._cuda_memoryStats
        self.reset = torch._C._cuda_resetPeakMemoryStats
        self.hidden: dict[int, Stats] = {}
        self.devices: list[int] = []
        self.samples = 0
        for name in "_cuda_memoryStats", "_accelerator_getDeviceStats":
            if hasattr(torch._C, name):
                self.restore_peaks_in(name)
        for name in "_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats":
            if hasattr(torch._C, name):
                _hooks.patch(torch._C, name, self.forget)

    def restore_peaks_in(self, name: str) -> None:
        read = getattr(torch._C, name)

        def restored(device: int) -> Stats:
            return _raise_peaks(read(device), self.hidden.get(device, {}))

        setattr(torch._C, name, restored)

    def forget(self, device: int) -> None:
        self.sample_device(device)
        self.hidden.pop(device, None)

    def sample_device(self, device: int) -> bool:
        stats = self.read(device)
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        if reserved["peak"] == 0:
            return False
        _probe.memory(device, allocated["peak"], reserved["peak"])
        _probe.memory(device, allocated["current"], reserved["current"])
        self.hidden[device] = _raise_peaks(stats, self.hidden.get(device, {}))
        self.reset(device)
        return True

    def sample(self) -> None:
        scan = self.samples < 3 or self.samples % _SAMPLES_BETWEEN_SCANS == 0 or not self.devices
        self.samples += 1
        devices = range(torch.cuda.device_count()) if scan else self.devices
        known = self.devices
        self.devices = [device for device in devices if self.sample_device(device)]
        for device in self.devices:
            if device not in known:
                _hooks.attempt(_describe, device)


_sampler = functools.cache(_Sampler)


def sample() -> None:
    """Record the peak since the last call, and then the level now."""
    if torch.cuda.is_initialized():
        _sampler().sample()
