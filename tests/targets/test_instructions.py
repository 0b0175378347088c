"""Each primitive becomes the intended instruction on each target, whether or not this machine can run it."""

import re

import numpy as np
import pytest

from rewarp import lang
from rewarp.lang import float32, float64, int8, int16, int32, int64, pointer, uint8, uint16
from rewarp.targets import compiler
from tests.lang.harness import type_of
from tests.lang.meanings import MEANINGS, permute
from tests.targets.listings import TARGETS, beyond_features, instructions

# The function, its operands' types, and its instructions on x86 and on NEON.
PROBES = {
    "permute": (lambda a, b: lang.permute(a, b, lang.SEGMENT), [uint8, uint8], "vpshufb", "tbl"),
    "dot": (lang.dot, [int16, int16], "vpmaddwd", "smull smull2 addp"),
    "dot_bytes": (lang.dot_bytes, [uint8, int8], "vpmaddubsw", "mul addp"),
    "multiply_high int16": (lang.multiply_high, [int16, int16], "vpmulhw", "smull uzp2"),
    "multiply_high uint16": (lang.multiply_high, [uint16, uint16], "vpmulhuw", "umull uzp2"),
    "multiply_round": (lang.multiply_round, [int16, int16], "vpmulhrsw", "sqrdmulh"),
    "narrow int8": (lambda a, b: lang.narrow(a, b, int8), [int16, int16], "vpacksswb", "sqxtn sqxtn2"),
    "narrow uint8": (lambda a, b: lang.narrow(a, b, uint8), [int16, int16], "vpackuswb", "sqxtun sqxtun2"),
    "narrow int16": (lambda a, b: lang.narrow(a, b, int16), [int32, int32], "vpackssdw", "sqxtn sqxtn2"),
    "narrow uint16": (lambda a, b: lang.narrow(a, b, uint16), [int32, int32], "vpackusdw", "sqxtun sqxtun2"),
    "round_to_int32": (lang.round_to_int32, [float32], "vcvtps2dq", "fcvtns"),
    "widen_half": (lang.widen_half, [uint16], "vcvtph2ps", "fcvtl"),
    "narrow_half": (lang.narrow_half, [float32], "vcvtps2ph", "fcvtn"),
    "fma float32": (lang.fma, [float32] * 3, r"vfmadd\d+ps", "fmla"),
    "fma float64": (lang.fma, [float64] * 3, r"vfmadd\d+pd", "fmla"),
    "floor": (lang.floor, [float32], "(vroundps|vrndscaleps)", "frintm"),
    "minimum float32": (lang.minimum, [float32] * 2, "vminps", "fcmgt"),
    "maximum int16": (lang.maximum, [int16] * 2, "vpmaxsw", "smax"),
    "swap_bytes": (lang.swap_bytes, [uint16], "vpshufb", "rev16"),
    "interleave": (lambda a, b: lang.interleave(a, b)[1], [uint8] * 2, "vpunpckhbw", "zip2"),
}
REGISTERS = {16: "%xmm", 32: "%ymm", 64: "%zmm"}


@pytest.fixture(params=TARGETS)
def target(request):
    return TARGETS[request.param]


def probe(function, types, target, size=None):
    def body(address):
        vectors = [type.filling(size or target.width) for type in types]
        values = [lang.load(address + 256 * place, vector) for place, vector in enumerate(vectors)]
        lang.store(address - 256, function(*values))

    lines = instructions(body, [pointer], target)
    assert not beyond_features(lines, target)
    return lines


def has(lines, mnemonic, operand=""):
    return any(re.match(rf"{mnemonic}\b.*{operand}", line) for line in lines)


@pytest.mark.parametrize("name", PROBES)
def test_a_whole_register_takes_its_instruction(target, name):
    function, types, x86, neon = PROBES[name]
    lines = probe(function, types, target)
    if target.name == "neon":
        assert all(has(lines, mnemonic) for mnemonic in neon.split()), lines
    else:
        assert has(lines, x86, REGISTERS[target.width]), lines
    assert len(lines) <= 12, lines


@pytest.mark.parametrize("name", list(PROBES)[:11])
def test_other_widths_take_it_too(target, name):
    function, types, x86, neon = PROBES[name]
    for size in {16, 32, 64, 128} - {target.width}:
        lines = probe(function, types, target, size)
        if target.name == "neon":
            assert has(lines, neon.split()[0]), lines
        else:
            assert has(lines, x86, REGISTERS[min(size, target.width)]), lines


def test_dot_add_is_one_instruction_with_vnni(target):
    expected = "smull" if target.name == "neon" else "vpdpwssd" if "avx512vnni" in target.features else "vpmaddwd"
    for size in (16, 32, 64):
        assert has(probe(lang.dot_add, [int16, int16, int32], target, size), expected)


@pytest.mark.parametrize("target", ["vbmi+vnni"], indirect=True)
def test_a_target_with_quads_has_them_as_instructions(target):
    def look_up_in_two(low, high, index):
        return lang.look_up(lang.concatenate([low, high]), index)

    assert target.has_quads
    assert has(probe(lang.dot_quads, [uint8, int8, int32], target, 64), "vpdpbusd")
    assert has(probe(lang.look_up, [uint8, uint8], target, 64), "vpermb")
    assert has(probe(look_up_in_two, [uint8] * 3, target, 64), "vperm[it]2b")


def test_the_widest_window_is_one_instruction(target):
    lines = probe(lambda table, index: lang.permute(table, index, target.window), [uint8, uint8], target)
    assert has(lines, "vpermb" if "avx512vbmi" in target.features else "(vpshufb|tbl)"), lines
    assert len(lines) <= 9, lines


@pytest.mark.parametrize("type", [uint8, int16, float32, float64], ids=repr)
def test_partial_accesses_are_masked_or_at_least_make_no_call(target, type):
    def body(source, result, count):
        lang.store_first(result, lang.load_first(source, type.filling(target.width), count) + 1, count)

    lines = instructions(body, [pointer, pointer, int64], target)
    assert not beyond_features(lines, target)
    assert not has(lines, "(callq?|blr?)")
    if target.width == 64:
        assert has(lines, r"vmov\w+", r"\(%r\w+\), %zmm\d+ \{%k\d\} \{z\}"), lines
        assert has(lines, r"vmov\w+", r"%zmm\d+, \(%r\w+\) \{%k\d\}"), lines


def test_pause_and_prefetch(target):
    def body(address):
        lang.pause()
        lang.prefetch(address)
        lang.prefetch(address + 64, write=True)

    lines = instructions(body, [pointer], target)
    assert has(lines, "(pause|yield)")
    assert sum(has([line], "(prefetcht0|prfm)") for line in lines) == 2


@pytest.mark.parametrize(
    "name", [*(name for name in MEANINGS if name not in ("dot_add", "dot_quads", "round_to_int32")), "window"]
)
@pytest.mark.parametrize("target", ["avx2", "avx512", "vbmi+vnni"], indirect=True)
def test_llvm_folds_each_x86_instruction_to_the_right_numbers(target, name):
    """LLVM computes these instructions itself when their operands are constants, which needs no such processor."""
    function, arrays, expected = permute(target.window) if name == "window" else MEANINGS[name]

    def body():
        return function(*(lang.constant(type_of(array.dtype), *array.tolist()[:256]) for array in arrays))

    module = str(compiler._optimised(lang.trace("probe", body, [], target.lowerings), target))
    folded = np.array(re.findall(r"i\d+ (-?\d+)", re.search("ret .*", module)[0]), "int64").astype(expected.dtype)
    np.testing.assert_array_equal(folded, expected[: 256 * expected.size // arrays[0].size])
