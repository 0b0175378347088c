"""Every instruction set, and the machine code that a function becomes on it."""

import re

from rewarp import lang, targets
from rewarp.targets import x86
from rewarp.targets.target import NEON, x86_target

TARGETS = {
    "avx2": x86_target(x86.AVX2),
    "avx512": x86_target(x86.AVX512),
    "vbmi": x86_target(x86.AVX512 | {"avx512vbmi"}),
    "vnni": x86_target(x86.AVX512 | {"avx512vnni"}),
    "vbmi+vnni": x86_target(x86.AVX512 | x86.AVX512_OPTIONAL),
    "neon": NEON,
}

# How instructions that need a feature show in a listing.
_SIGNS = {
    "avx512f": r"%zmm|%k[0-7]|%[xy]mm(1[6-9]|[23]\d)|vpternlog|vperm[it]2|vpmov(s|us)?[wdq][bwd]\b",
    "avx512vbmi": r"vpermb|vperm[it]2b|vpmultishiftqb",
    "avx512vnni": r"vpdp(bu|ws)sd",
    "others": r"vpsh[lr]dv?[wdq]|vpcompress[bw]|vpexpand[bw]|vpopcnt|vgf2p8|bf16|v(add|mul|fmadd\d+)[ps]h|[su]+dot ",
}


def instructions(body, parameters, target):
    listing = targets.machine_code(lang.trace("probe", body, parameters, target.lowerings), target)
    return [" ".join(line.split()) for line in listing.splitlines() if re.match(r"\t[a-z]", line)]


def beyond_features(lines, target):
    """The instructions that the target cannot run, and calls of helpers that a JIT cannot resolve."""
    signs = [sign for feature, sign in _SIGNS.items() if feature not in target.features] + [r"\b__[a-z]+[sdhb]f\d?"]
    return list(filter(re.compile("|".join(signs)).search, lines))
