"""Interleaves the frameworks' measurements, so that system noise affects them equally."""

import functools
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterable

Timer = Callable[[], float]  # Runs some steps, and returns their median in milliseconds.
Step = Callable[[], object]
WARM_UP_STEPS = 2  # As in `train time`.
MIN_STEPS = 2
MAX_SLOWDOWN = 1.25
SPIN_SECONDS = 0.25  # A peer's idle threads spin for up to 0.2 s, which would slow the next framework.


def estimate_step_count(seconds: float, step_ms: float) -> int:
    return max(MIN_STEPS, round(1000 * seconds / step_ms))


def measure_median_ms(step: Step, seconds: float) -> float:
    deadline = time.perf_counter() + seconds
    times: list[float] = []
    while len(times) < MIN_STEPS or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def serve_requests(create_step: Callable[[str], Step], requests: Iterable[str]) -> None:
    """A request is a mode and a number of seconds. The response is "nan" if the mode fails here."""

    @functools.cache
    def get_warm_step(mode: str) -> Step | None:
        try:
            step = create_step(mode)
            for _ in range(WARM_UP_STEPS):
                step()
        except RuntimeError as error:
            print(f"{mode} failed: {error}", file=sys.stderr)
            return None
        return step

    for request in requests:
        mode, seconds = request.split()
        step = get_warm_step(mode)
        print(measure_median_ms(step, float(seconds)) if step else math.nan, flush=True)


def select_near_best(times: dict[str, float]) -> list[str]:
    working = {mode: ms for mode, ms in times.items() if not math.isnan(ms)}
    return [mode for mode, ms in working.items() if ms <= MAX_SLOWDOWN * min(working.values())]


def select_best_mode(
    mode_times: dict[str, list[float]], remaining_modes: list[str], rounds: int
) -> tuple[str, list[float]]:
    """Its label also names the modes that failed, since one of them might have been fastest."""
    failures = [f"{mode} FAILED" for mode, times in mode_times.items() if math.isnan(times[0])]
    if not remaining_modes:
        return "; ".join(failures), [math.nan] * rounds
    best = min(remaining_modes, key=lambda mode: statistics.median(mode_times[mode]))
    return "; ".join([best, *failures]), mode_times[best]


def measure_interleaved(rounds: int, *mode_groups: dict[str, Timer]) -> list[tuple[str, list[float]]]:
    """Returns, for each group, the mode with the best median, and that mode's time in each round.

    A mode is dropped once even its best time exceeds MAX_SLOWDOWN times the best in its group.
    """
    group_times: list[dict[str, list[float]]] = [
        {mode: [] for mode in mode_group} for mode_group in mode_groups
    ]
    active_modes = [list(mode_group) for mode_group in mode_groups]
    for _ in range(rounds):
        for mode_group, mode_times, modes in zip(mode_groups, group_times, active_modes, strict=True):
            for mode in modes:
                time.sleep(SPIN_SECONDS)
                mode_times[mode].append(mode_group[mode]())
            modes[:] = select_near_best({mode: min(mode_times[mode]) for mode in modes})
    return [
        select_best_mode(mode_times, modes, rounds)
        for mode_times, modes in zip(group_times, active_modes, strict=True)
    ]
