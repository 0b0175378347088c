"""Print a recorded function as a kernel in a dialect of C. Each lane of a vector becomes a scalar."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rewarp.lang import Function, Statement, Type, Value, float64, int64, uint32
from rewarp.targets.gpu.dialects import Dialect
from rewarp.targets.gpu.parameters import Formula, extracted

_WRAPPING = {"add": "+", "subtract": "-", "multiply": "*", "shift_left": "<<"}
_OPERATORS = {"divide": "/", "quotient": "/", "remainder": "%", "and": "&", "or": "|", "xor": "^", "shift_right": ">>"}
_FUNCTIONS = {"absolute": "fabs", **{name: name for name in ("fma", "floor", "ceil", "trunc", "rint", "sqrt")}}


class Source(NamedTuple):
    """A kernel's parameters are its arrays, the first block's three indices, the fields, and any shared memory."""

    name: str
    text: str
    fields: tuple[Formula, ...]  # from the start of the record to its end
    has_shared: bool
    has_float64: bool


def source(function: Function, dialect: Dialect) -> Source:
    """The function's parameters are pointers: to the record, to shared memory, and to each array."""
    record, shared, *arrays = function.parameters
    used: set[int] = set()
    body, printer = _needed(extracted(function.body, record), used), _Printer(dialect)
    names = [f"a{place}" for place in range(len(arrays))]
    for name, array in zip(names, arrays, strict=True):
        printer.point(array, name, dialect.array_start.format(name))
    if shared.number in used:
        printer.point(shared, "shared", f"({dialect.spaces['shared']}u8*)shared")
    printer.block(body)
    # A compiler moves a load out of a loop, or through the read-only cache, only if nothing can be stored over it.
    parameters = [dialect.array.format(name, "" if name in printer.changing else "restrict") for name in names]
    fields = tuple(sorted(printer.fields, key=lambda formula: formula.last))
    parameters += [f"i64 first{axis}" for axis in range(3)] + [f"i64 {printer.fields[field]}" for field in fields]
    parameters += dialect.shared_parameters * (shared.number in used)
    heading = f"{dialect.kernel} {function.name}({', '.join(parameters)}) {{"
    text = "\n".join([dialect.prelude, dialect.float64_prelude * printer.has_float64, heading, *printer.lines, "}\n"])
    return Source(function.name, text, fields, shared.number in used, printer.has_float64)


def _needed(statements: list[Statement], used: set[int]) -> list[Statement]:
    """Without the results that nothing uses, which would still ask for parameters, or for float64."""
    kept = []
    for statement in reversed(statements):
        if statement.blocks or statement.result is None or statement.result.number in used:
            used.update(operand.number for operand in statement.operands)
            blocks = [_needed(block, used) for block in reversed(statement.blocks)]
            kept.append(statement._replace(blocks=tuple(blocks[::-1])))
    return kept[::-1]


def _type(type: Type) -> str:
    return "bool" if type.kind == "bool" else f"{type.kind[0]}{type.bits}"


def _number(number: float, type: Type) -> str:
    if not type.is_float:
        whole = int(number) % (1 << type.bits)
        is_small = whole < 2**31 and (type.kind != "int" or whole <= type.limits[1])
        return f"({_type(type)}){whole if is_small else hex(whole)}"
    with np.errstate(over="ignore"):
        rounded = np.array(number, f"f{type.scalar.size}")
    if math.isfinite(rounded):
        return f"({float(rounded).hex()}{'f' * (type.bits == 32)})"
    return f"{_type(type)}_of_bits({rounded.view(f'u{type.scalar.size}').item():#x})"


def _bitcast(lanes: Sequence[str], source: Type, target: Type) -> list[str]:
    unsigned = [f"bits_of_{_type(source)}({lane})" if source.is_float else f"(u{source.bits}){lane}" for lane in lanes]
    if target.bits < source.bits:
        unsigned = [f"({lane} >> {shift})" for lane in unsigned for shift in range(0, source.bits, target.bits)]
    elif target.bits > source.bits:
        parts = [
            f"(u{target.bits}){lane} << {place * source.bits % target.bits}" for place, lane in enumerate(unsigned)
        ]
        count = target.bits // source.bits
        unsigned = [f"({' | '.join(parts[first : first + count])})" for first in range(0, len(parts), count)]
    return [f"{_type(target)}_of_bits({lane})" if target.is_float else f"({_type(target)}){lane}" for lane in unsigned]


def _words(type: Type) -> tuple[Type, str]:
    """The type in which a vector moves to and from memory, and its name."""
    if type.size not in (2, 4, 8, 16):
        raise TypeError(f"a device cannot load or store {type} at once")
    words = uint32.filling(type.size) if type.size >= 4 else Type("uint", 16)
    return words, f"uint{words.lanes}" if words.lanes > 1 else _type(words)


class _Printer:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect, self.depth, self.has_float64 = dialect, 1, False
        self.lines: list[str] = []
        self.names: dict[int, list[str]] = {}
        self.spaces: dict[int, str] = {}  # of pointers: an array's name, "shared" or "private"
        self.changing: set[str] = set()  # those that may not be taken for constant
        self.variables: dict[int, bool] = {}  # whether each is declared yet
        self.fields: dict[Formula, str] = {}

    def write(self, line: str) -> None:
        self.lines.append("  " * self.depth + line)

    def lanes(self, value: Value) -> list[str]:
        self.has_float64 |= value.type.scalar == float64
        return self.names[value.number] if value.literal is None else [_number(n, value.type) for n in value.literal]

    def scalar(self, value: Value) -> str:
        return self.lanes(value)[0]

    def declare(self, number: int, type: Type, expressions: Sequence[str]) -> None:
        names = self.names[number] = [f"v{number}" + f"_{lane}" * (type.lanes > 1) for lane in range(type.lanes)]
        spelled = f"{self.space(number)}u8*" if type.kind == "pointer" else _type(type)
        self.write(f"{spelled} {', '.join(f'{name} = {text}' for name, text in zip(names, expressions, strict=True))};")

    def space(self, number: int) -> str:
        return self.dialect.spaces.get(self.spaces[number], self.dialect.spaces["global"])

    def define(self, value: Value, expressions: Sequence[str]) -> None:
        self.declare(value.number, value.type, expressions)

    def point(self, value: Value, space: str, expression: str) -> None:
        self.spaces[value.number] = space
        self.define(value, [expression])

    def typed(self, address: Value, type: str, is_constant: bool = False) -> str:
        if not is_constant:
            self.changing.add(self.spaces[address.number])
        return f"({self.space(address.number)}{type}*){self.scalar(address)}"

    def merge(self, *numbers: int) -> None:
        """Note that a pointer may be any of these, which are in one kind of memory."""
        if len(spaces := {self.spaces[number] for number in numbers}) > 1:
            self.changing |= spaces

    def block(self, statements: list[Statement]) -> None:
        for statement in statements:
            special = getattr(self, f"print_{statement.operation}", None)
            if special:
                special(statement)
            else:
                self.print_lanes(statement)

    def nested(self, opening: str, *parts: list[Statement] | Value) -> None:
        """Blocks in braces. A value among them is a condition for going on."""
        self.write(f"{opening} {{")
        self.depth += 1
        for part in parts:
            if isinstance(part, Value):
                self.write(f"if (!{self.scalar(part)}) break;")
            else:
                self.block(part)
        self.depth -= 1
        self.write("}")

    def print_loop(self, statement: Statement) -> None:
        assert statement.result is not None
        start, stop, step = map(self.scalar, statement.operands)
        index, type = f"v{statement.result.number}", _type(statement.result.type)
        self.names[statement.result.number] = [index]
        if all(bound.literal for bound in statement.operands):
            self.write(self.dialect.unroll)
        elif not statement.operands[2].literal:  # unrolling would start with a division, to count the turns
            self.write("#pragma unroll 1")
        self.nested(f"for ({type} {index} = {start}; {index} < {stop}; {index} += {step})", statement.blocks[0])

    def print_while(self, statement: Statement) -> None:
        self.nested("for (;;)", statement.blocks[0], statement.operands[0], statement.blocks[1])

    def print_if(self, statement: Statement) -> None:
        self.nested(f"if ({self.scalar(statement.operands[0])})", statement.blocks[0])
        if statement.blocks[1]:
            self.nested("else", statement.blocks[1])

    def print_barrier(self, _: Statement) -> None:
        self.write(self.dialect.barrier)

    def print_accumulate(self, statement: Statement) -> None:
        address, addend = statement.operands
        type = _type(addend.type)
        self.write(f"accumulate_{type}({self.typed(address, type)}, {self.scalar(addend)});")

    def print_variable(self, statement: Statement) -> None:
        assert statement.result is not None
        self.variables[statement.result.number] = False

    def print_allocate(self, statement: Statement) -> None:
        assert statement.result is not None
        self.write(f"uint4 room{statement.result.number}[{-(-statement.detail // 16)}];")
        self.point(statement.result, "private", f"(u8*)room{statement.result.number}")

    def print_offset(self, statement: Statement) -> None:
        assert statement.result is not None
        space = self.spaces[statement.operands[0].number]
        self.point(statement.result, space, " + ".join(map(self.scalar, statement.operands)))

    def print_parameter(self, statement: Statement) -> None:
        assert statement.result is not None
        name = self.fields.setdefault(statement.detail, f"field{len(self.fields)}")
        self.define(statement.result, _bitcast([name], int64, statement.result.type)[:1])

    def print_load(self, statement: Statement) -> None:
        result, (address,) = statement.result, statement.operands
        assert result is not None
        if address.number in self.variables:
            self.spaces[result.number] = self.spaces[address.number]
            return self.define(result, self.names[address.number])
        words, name = _words(result.type) if result.lanes > 1 else (result.type, _type(result.type))
        loaded = f"*{self.typed(address, name, statement.detail)}"
        if result.lanes == 1:
            return self.define(result, [loaded])
        self.write(f"{name} w{result.number} = {loaded};")
        parts = [f"w{result.number}" + f".{field}" * (words.lanes > 1) for field in "xyzw"[: words.lanes]]
        return self.define(result, _bitcast(parts, words, result.type))

    def print_store(self, statement: Statement) -> None:
        address, value = statement.operands
        lanes = self.lanes(value)
        if self.variables.get(address.number):
            self.merge(*[address.number, value.number] * (value.type.kind == "pointer"))
            self.write(
                " ".join(f"{name} = {lane};" for name, lane in zip(self.names[address.number], lanes, strict=True))
            )
        elif address.number in self.variables:  # its first value tells which memory a pointer is in
            self.variables[address.number], self.spaces[address.number] = True, self.spaces.get(value.number, "")
            self.declare(address.number, value.type, lanes)
        elif value.lanes == 1:
            self.write(f"*{self.typed(address, _type(value.type))} = {lanes[0]};")
        else:
            words, name = _words(value.type)
            parts = ", ".join(_bitcast(lanes, value.type, words))
            self.write(
                f"*{self.typed(address, name)} = {self.dialect.vector.format(name) * (words.lanes > 1)}({parts});"
            )

    def print_lanes(self, statement: Statement) -> None:
        operation, result, operands, detail, _ = statement
        if result is None:
            raise NotImplementedError(f"no C form for {operation}")
        columns = [self.lanes(operand) for operand in operands]
        if operation == "shuffle":
            self.names[result.number] = [(columns[0] + columns[1])[max(pick, 0)] for pick in detail]
        elif operation == "assemble":
            self.names[result.number] = [column[0] for column in columns]
        elif operation == "extract" and operands[1].literal:
            self.names[result.number] = [columns[0][int(operands[1].literal[0])]]
        elif operation == "extract":
            choices = [f"{columns[1][0]} == {place} ? {lane} : " for place, lane in enumerate(columns[0][:-1])]
            self.define(result, ["".join(choices) + columns[0][-1]])
        elif operation == "bitcast":
            self.define(result, _bitcast(columns[0], operands[0].type, result.type))
        else:
            if result.type.kind == "pointer":
                self.spaces[result.number] = self.spaces[operands[-1].number]
                self.merge(*(operand.number for operand in operands[1:]))
            rows = [[column[lane % len(column)] for column in columns] for lane in range(result.lanes)]
            self.define(result, [self.expression(statement, result.type, row) for row in rows])

    def expression(self, statement: Statement, type: Type, lanes: list[str]) -> str:
        operation, name, listed = statement.operation, _type(type), ", ".join(lanes)
        if operation in _WRAPPING and not type.is_float:  # C leaves the overflow of signed integers undefined
            return f"({name})({f' {_WRAPPING[operation]} '.join(f'(u{max(type.bits, 32)}){lane}' for lane in lanes)})"
        if symbol := _WRAPPING.get(operation) or _OPERATORS.get(operation):
            return f" {symbol} ".join(lanes)
        if operation in _FUNCTIONS:
            return f"{_FUNCTIONS[operation]}{self.dialect.float32_suffix * (type.bits == 32)}({listed})"
        match operation:
            case "compare":
                return f" {statement.detail} ".join(lanes)
            case "negate":
                return f"-{listed}"
            case "select":
                return "{} ? {} : {}".format(*lanes)
            case "convert":
                return f"({name}){listed}"
            case "swap_bytes":
                return _bitcast(_bitcast(lanes, type, Type("uint", 8))[::-1], Type("uint", 8), type)[0]
            case "intrinsic":
                return f"{statement.detail}({listed})"
            case "thread":
                return self.dialect.thread
            case "threads":
                return self.dialect.threads
            case "block":
                return f"(i32)first{statement.detail} + {self.dialect.blocks[statement.detail]}"
        raise NotImplementedError(f"no C form for {operation}")
