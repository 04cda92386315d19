"""The jobs that scaling.py times. Each row is a function of the scale, which is 1 or 10."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Measure(NamedTuple):
    name: str
    values: dict[str, object]
    bench: str | None = None

    @property
    def file_name(self) -> str:
        return re.sub(r"\W+", "_", f"{self.name} {self.bench} {self.values}") + ".h5"


class Made(NamedTuple):
    """Data from a formula, which gives packed bits, columns, or an iterator of blocks of them."""

    formula: Callable
    size: int

    @property
    def file_name(self) -> str:
        return f"{self.formula.__name__}_{self.size}"

    def write(self, path: Path) -> None:
        from labctl.storage.hdf5.create import Header
        from labctl.storage.recorder import Recorder
        from procedures.framework.streams import Column

        made = self.formula(self.size, np.random.default_rng(1))
        if isinstance(made, np.ndarray):
            return made.tofile(path)
        blocks = [(path.stem, made)] if isinstance(made, dict) else made
        streams = {
            stream: {name: Column("", v.dtype.str, v.shape[1:]) for name, v in block.items()}
            for stream, block in dict(blocks).items()
        }
        recorder = Recorder(path, Header("made-up", streams, True))
        for stream, block in blocks:
            recorder.record(stream, **block)
        return recorder.close()


class Analyse(NamedTuple):
    name: str
    source: Measure | Made
    values: dict[str, object] = {}  # noqa: RUF012


Job = Measure | Analyse


def loops(cycles, rng, points=25):
    """Bipolar loops of a two-state resistor, with no column that counts them."""
    out = np.linspace(0, 2, points)
    voltage = np.tile(np.r_[out, out[::-1], -out, -out[::-1]], (cycles, 1))
    on = np.abs(np.arange(4 * points) / points - rng.normal(1.5, 0.05, (cycles, 1))) < 1
    current = voltage / np.where(on, 1e3, 1e5) + rng.normal(0, 1e-8, voltage.shape)
    return {"voltage": voltage.ravel(), "current": current.ravel()}


def one_rough_loop(points, rng):
    loop = loops(1, rng, points // 4)
    return loop | {"voltage": loop["voltage"] + rng.normal(0, 2e-3, points)}


def trains(count, rng, pulses=20):
    x = np.arange(1, pulses + 1) / pulses
    rise = (1 - np.exp(-3 * x)) / (1 - np.exp(-3))
    level = np.tile(np.r_[rise, 1 - rise], count) + rng.normal(1, 0.01, 2 * pulses * count)
    return {"conductance": 1e-6 * level, "amplitude": np.tile(np.r_[x, -x], count)}


def one_long_train(pulses, rng):
    return {"conductance": trains(1, rng, pulses // 2)["conductance"]}


def pulse_waveform(pulses, rng):
    shape = np.r_[np.zeros(12), 0.5, np.ones(24), 0.5, np.zeros(12)]
    voltage = np.outer(np.resize([3, 3, -3, -3], pulses), shape).ravel()
    current = 1e-5 * voltage + rng.normal(0, 1e-7, voltage.size)
    return {"time": 1e-7 * np.arange(voltage.size), "voltage": voltage, "current": current}


def gate_pulses(pulses, rng):
    made = pulse_waveform(pulses, rng)
    return {"time": made["time"], "gate_voltage": abs(made["voltage"]), "current": made["current"]}


def fading(reads, rng):
    time = 1.0 + np.arange(reads)
    level = 1e-6 * (np.exp(-5 * time / reads) + rng.normal(1, 0.01, reads))
    return {"time": time, "current": level, "conductance": level}


def fine_transfer(points, rng):
    gate = 2 - np.abs(np.linspace(-3, 3, points))
    current = 1e-6 * np.logaddexp(0, 8 * gate - 4) + rng.normal(0, 1e-9, points)
    return {"gate_voltage": gate, "drain_current": current}


def output_curves(curves, rng):
    gate, drain = np.mgrid[0 : 2 : curves * 1j, 0:2:50j].reshape(2, -1)
    current = 1e-5 * gate * np.tanh(drain) + rng.normal(0, 1e-9, gate.size)
    return {"gate_voltage": gate, "drain_voltage": drain, "drain_current": current}


def relaxations(amplitudes, rng):
    amplitude, delay = np.mgrid[1 : 2 : amplitudes * 1j, -1:1:400j].reshape(2, -1)
    current = (delay > 0) * np.exp(-10 * delay / amplitude) + rng.normal(0, 0.02, delay.size)
    return {"amplitude": amplitude, "width": 0 * delay + 1e-6, "delay": delay, "current": current}


def streams_of_bits(patterns, rng):
    pattern = np.tile(np.arange(patterns), 20)
    response = np.bitwise_count(pattern) + rng.normal(0, 0.1, pattern.size)
    return {"pattern": pattern, "bits": 0 * pattern + 16, "response": response}


def fine_spectrum(points, rng):
    frequency = np.geomspace(1, 1e6, points)
    z = sum(r / (1 + 2j * np.pi * frequency * r * c) for r, c in ((1e6, 1e-8), (1e4, 1e-9)))
    z *= rng.normal(1, 0.01, points)
    return {"frequency": frequency, "resistance": z.real, "reactance": z.imag}


def gappy_trace(samples, rng):
    """With a long pause after every 50 samples, and a few far longer stretches."""
    pauses = (np.arange(samples) % 50 == 0) & (np.arange(samples) % 50_000 > 2000)
    return {"time": 1e-3 * np.cumsum(1 + 40 * pauses), "current": rng.normal(1e-9, 1e-12, samples)}


def white_noise(millions, rng):
    record = {"first": 0, "condition": 0, "reference": 0, "interval": 1e-6}
    blocks = [rng.normal(1e-8, 1e-11, 10**6).astype("f4") for _ in range(millions)]
    first = ("records", {name: np.array([value]) for name, value in record.items()})
    return [first, *(("samples", {"current": block}) for block in blocks)]


def activated(points, rng):
    celsius = np.linspace(25, 125, points)
    time = 1e-9 * np.exp(5800 / (celsius + 273.15)) * rng.lognormal(0, 0.05, points)
    return {"temperature": celsius, "decay_time_s": time}


def guesses(examples, rng):
    chances = rng.dirichlet(np.full(10, 0.1), examples)
    return {"probabilities": chances, "label": (chances + rng.random(chances.shape)).argmax(axis=1)}


def fair_bits(count, rng):
    return rng.integers(0, 256, count // 8, np.uint8)


def stuck_bits(count, rng):
    return np.zeros(count // 8, np.uint8)


def looping_bits(count, rng):
    return np.resize(fair_bits(8000, rng), count // 8)


def measured(name, parameter, usual, bench=None, **values):
    return lambda scale: Measure(name, {parameter: usual * scale} | values, bench)


def listed(name, parameter, span, usual, **values):
    return lambda scale: Measure(name, {parameter: span.format(usual * scale)} | values)


def analysed(name, source):
    return lambda scale: Analyse(name, source(scale))


def made(formula, usual):
    return lambda scale: Made(formula, usual * scale)


CELLS = 100_000  # ten times this is about the default array
RUNS = {
    "array-map": measured("array-map", "cells", CELLS),
    "contact": lambda scale: Measure("contact", {}),  # it has no size
    "cv": measured("cv", "cycles", 1),
    "endurance": measured("endurance", "cycles", 100, reads="every"),
    "entropy": measured("entropy", "bits", 1_000_000),
    "epsc": lambda scale: Measure("epsc", {"pulses": scale, "tail": 10 * scale}),
    "fatigue": measured("fatigue", "points_per_decade", 1),
    "find-switching": lambda scale: Measure("find-switching", {"growth": 0.06 / scale}),
    "forming": measured("forming", "points", 151),
    "impedance": listed("impedance", "frequencies", "0.1:1e6:{}:log", 22),
    "iv": measured("iv", "points", 101),
    "kinetics": measured("kinetics", "repeats", 1),
    "noise": measured("noise", "samples", 4096),
    "output": measured("output", "points", 41),
    "ppf": listed("ppf", "intervals", "10ms:2s:{}:log", 30),
    "program": measured("program", "cells", CELLS, levels="profile"),
    "pulse": measured("pulse", "cycles", 1),
    "pulse-cells": measured("pulse-cells", "cells", CELLS),
    "pulse-iv": measured("pulse-iv", "points", 20),
    "pulse-stream": measured("pulse-stream", "repeats", 5),
    "pund": measured("pund", "cycles", 1),
    "pv-loop": measured("pv-loop", "cycles", 3),
    "read": measured("read", "reads", 10),
    "read-disturb": measured("read-disturb", "points_per_decade", 3),
    "relaxation": measured("relaxation", "repeats", 5),
    "retention": measured("retention", "points", 41),
    "scope-noise": measured("scope-noise", "samples", 200_000),
    "stdp": measured("stdp", "cycles", 2),
    "transfer": measured("transfer", "cycles", 1),
    "waveform": measured("waveform", "repeats", 1),
}
ANALYSED = {
    **{name: RUNS[name] for name in ("endurance", "entropy", "epsc", "forming", "output")},
    **{name: RUNS[name] for name in ("ppf", "relaxation", "retention", "stdp", "transfer")},
    **{name: RUNS[name] for name in ("cv", "fatigue", "find-switching", "kinetics", "pv-loop")},
    **{name: RUNS[name] for name in ("read", "read-disturb", "waveform")},
    **dict.fromkeys(("conduction", "cycle-statistics", "resistance", "switching"), RUNS["iv"]),
    **dict.fromkeys(("nonlinearity", "pulse-response", "state-count"), RUNS["pulse"]),
    **dict.fromkeys(("polarisation", "pulse-energy"), RUNS["pund"]),
    "array-defects": RUNS["array-map"],
    "arrhenius": made(activated, 5),
    "decay": RUNS["epsc"],
    "equivalent-circuit": RUNS["impedance"],
    "noise": RUNS["scope-noise"],
    "pulse-switching": RUNS["pulse-iv"],
    "state-separation": RUNS["program"],
    "stream-levels": RUNS["pulse-stream"],
    "uncertainty": made(guesses, 10_000),
}
ODD = {
    "many-loops": analysed("switching", made(loops, 1000)),
    "rough-loop": analysed("switching", made(one_rough_loop, 200_000)),
    "many-trains": analysed("nonlinearity", made(trains, 100)),
    "long-train": analysed("state-count", made(one_long_train, 100_000)),
    "many-pulses": analysed("pulse-energy", made(pulse_waveform, 4000)),
    "many-spikes": analysed("epsc", made(gate_pulses, 4000)),
    "long-decay": analysed("decay", made(fading, 100_000)),
    "long-retention": analysed("retention", made(fading, 100_000)),
    "fine-transfer": analysed("transfer", made(fine_transfer, 10_000)),
    "many-outputs": analysed("output", made(output_curves, 1000)),
    "many-relaxations": analysed("relaxation", made(relaxations, 100)),
    "many-patterns": analysed("stream-levels", made(streams_of_bits, 3000)),
    "fine-spectrum": analysed("equivalent-circuit", made(fine_spectrum, 400)),
    "gappy-noise": analysed("noise", made(gappy_trace, 200_000)),
    "long-noise": analysed("noise", made(white_noise, 10)),
    "stuck-bits": analysed("randomness", made(stuck_bits, 1_000_000)),
    "looping-bits": analysed("randomness", made(looping_bits, 1_000_000)),
    "wear": measured("endurance", "cycles", 100_000, reads="log"),
    "dense-wear": measured("endurance", "reads_per_decade", 30, cycles=1000, reads="log"),
    "fast-sampling": measured("noise", "samples", 20_000, interval="100us"),
    "dense-retention": measured("retention", "points", 300, "sim:b1500:resistor"),
    "spike-train": measured("epsc", "pulses", 20, "sim:k4200:transistor", tail=0.1),
    "fine-pund": measured("pund", "samples", 1000),
}
ROWS = {
    **{f"run {name}": job for name, job in RUNS.items()},
    **{f"analyze {name}": analysed(name, source) for name, source in sorted(ANALYSED.items())},
    "randomness": analysed("randomness", made(fair_bits, 1_000_000)),
    **{f"odd {name}": job for name, job in ODD.items()},
}
