"""Print a recorded function as LLVM assembly."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from rewarp.lang import Function, Statement, Type, Value

# The instruction for signed, unsigned and floating operands.
_ARITHMETIC = {
    "add": ("add", "add", "fadd"),
    "subtract": ("sub", "sub", "fsub"),
    "multiply": ("mul", "mul", "fmul"),
    "divide": (None, None, "fdiv"),
    "quotient": ("sdiv", "udiv", None),
    "remainder": ("srem", "urem", None),
    "negate": (None, None, "fneg"),
    "and": ("and", "and", None),
    "or": ("or", "or", None),
    "xor": ("xor", "xor", None),
    "shift_left": ("shl", "shl", None),
    "shift_right": ("ashr", "lshr", None),
}
_RELATIONS = {
    "<": ("icmp slt", "icmp ult", "fcmp olt"),
    "<=": ("icmp sle", "icmp ule", "fcmp ole"),
    ">": ("icmp sgt", "icmp ugt", "fcmp ogt"),
    ">=": ("icmp sge", "icmp uge", "fcmp oge"),
    "==": ("icmp eq", "icmp eq", "fcmp oeq"),
    "!=": ("icmp ne", "icmp ne", "fcmp une"),
}
_FUNCTIONS = {
    "absolute": "fabs",
    "fma": "fma",
    "floor": "floor",
    "ceil": "ceil",
    "trunc": "trunc",
    "rint": "rint",
    "sqrt": "sqrt",
    "swap_bytes": "bswap",
}
_METADATA = """
!0 = !{}
!1 = !{!"branch_weights", i32 2000, i32 1}
!2 = !{!"branch_weights", i32 1, i32 2000}
"""


def assembly(function: Function) -> str:
    printer = _Printer()
    printer.block(function.body)
    result = function.result
    return "\n".join(
        [
            f'define {_type(result.type) if result is not None else "void"} @"{function.name}"'
            f"({_list(function.parameters)}) nounwind {{",
            *printer.allocations,
            *printer.lines,
            f"ret {'void' if result is None else _typed(result)}",
            "}",
            *printer.declarations,
            _METADATA,
        ]
    )


def suffix(type: Type) -> str:
    """How an overloaded intrinsic's name spells a type."""
    return (f"v{type.lanes}" if type.lanes > 1 else "") + f"{'f' if type.is_float else 'i'}{type.bits}"


def _type(type: Type) -> str:
    if type.lanes > 1:
        return f"<{type.lanes} x {_type(type.scalar)}>"
    if type.is_float:
        return {16: "half", 32: "float", 64: "double"}[type.bits]
    return "ptr" if type.kind == "pointer" else f"i{type.bits}"


def _number(number: float, type: Type) -> str:
    if type.is_float:
        with np.errstate(over="ignore"):
            return "0x" + struct.pack(">d", np.float32(number) if type.bits == 32 else number).hex()
    digits = str(int(number) % (1 << type.bits))
    return f"inttoptr (i64 {digits} to ptr)" if type.kind == "pointer" else digits


def _name(value: Value) -> str:
    if value.literal is None:
        return f"%v{value.number}"
    if value.lanes == 1:
        return _number(value.literal[0], value.type)
    scalar = _type(value.type.scalar)
    spelled = {number: f"{scalar} {_number(number, value.type)}" for number in set(value.literal)}
    return f"<{', '.join(spelled[number] for number in value.literal)}>"


def _typed(value: Value) -> str:
    return f"{_type(value.type)} {_name(value)}"


def _list(values: Sequence[Value]) -> str:
    return ", ".join(map(_typed, values))


def _choose(choices: Sequence[str | None], operation: str, type: Type) -> str:
    instruction = choices[{"int": 0, "float": 2}.get(type.kind, 1)]
    if instruction is None:
        raise TypeError(f"{operation} does not apply to {type}")
    return instruction


def _conversion(source: Type, target: Type) -> str:
    if source.kind == "pointer":
        return "ptrtoint"
    if target.kind == "pointer":
        return "inttoptr"
    if source.is_float and target.is_float:
        return "fpext" if target.bits > source.bits else "fptrunc"
    if source.is_float:
        return "fptosi" if target.kind == "int" else "fptoui"
    if target.is_float:
        return "sitofp" if source.kind == "int" else "uitofp"
    if target.bits > source.bits:
        return "sext" if source.kind == "int" else "zext"
    return "trunc" if target.bits < source.bits else "bitcast"


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.allocations: list[str] = []
        self.declarations: dict[str, None] = {}
        self.label = "start"
        self.lines += ["br label %start", "start:"]

    def block(self, statements: list[Statement]) -> None:
        for statement in statements:
            if statement.blocks:
                getattr(self, f"print_{statement.operation}")(statement, f"b{len(self.lines)}")
            elif statement.result is None:
                self.lines.append(self.expression(statement, None))
            else:
                line = f"{_name(statement.result)} = {self.expression(statement, statement.result.type)}"
                (self.allocations if statement.operation in ("allocate", "variable") else self.lines).append(line)

    def begin(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    def temporary(self, expression: str) -> str:
        name = f"%t{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def print_loop(self, statement: Statement, label: str) -> None:
        assert statement.result is not None
        start, stop, step = map(_name, statement.operands)
        index, type = _name(statement.result), _type(statement.result.type)
        below = _choose(_RELATIONS["<"], "loop", statement.result.type)
        enters, before = self.temporary(f"{below} {type} {start}, {stop}"), self.label
        self.lines.append(f"br i1 {enters}, label %{label}, label %{label}.end")
        self.begin(label)
        self.lines.append(f"{index} = phi {type} [{start}, %{before}], [{index}.next, %{label}.next]")
        self.block(statement.blocks[0])
        self.lines.append(f"br label %{label}.next")
        self.begin(f"{label}.next")
        self.lines.append(f"{index}.next = add nsw {type} {index}, {step}")
        again = self.temporary(f"{below} {type} {index}.next, {stop}")
        self.lines.append(f"br i1 {again}, label %{label}, label %{label}.end")
        self.begin(f"{label}.end")

    def print_while(self, statement: Statement, label: str) -> None:
        self.lines.append(f"br label %{label}")
        self.begin(label)
        self.block(statement.blocks[0])
        self.lines.append(f"br {_list(statement.operands)}, label %{label}.body, label %{label}.end")
        self.begin(f"{label}.body")
        self.block(statement.blocks[1])
        self.lines.append(f"br label %{label}")
        self.begin(f"{label}.end")

    def print_if(self, statement: Statement, label: str) -> None:
        weights = {None: "", True: ", !prof !1", False: ", !prof !2"}[statement.detail]
        self.lines.append(f"br {_list(statement.operands)}, label %{label}.0, label %{label}.1{weights}")
        for arm, statements in enumerate(statement.blocks):
            self.begin(f"{label}.{arm}")
            self.block(statements)
            self.lines.append(f"br label %{label}.end")
        self.begin(f"{label}.end")

    def intrinsic(self, name: str, result: str, arguments: Sequence[Value], *flags: str) -> str:
        types = [_type(argument.type) for argument in arguments] + [flag.split()[0] for flag in flags]
        self.declarations[f"declare {result} @{name}({', '.join(types)})"] = None
        return f"call {result} @{name}({', '.join([*map(_typed, arguments), *flags])})"

    def assemble(self, type: Type, lanes: Sequence[Value]) -> str:
        """A vector of these scalars. Unlike `Value`s, LLVM's vectors may have a single lane."""
        spelled, vector = f"<{type.lanes} x {_type(type.scalar)}>", "poison"
        for lane, scalar in enumerate(lanes):
            vector = self.temporary(f"insertelement {spelled} {vector}, {_typed(scalar)}, i32 {lane}")
        return f"{spelled} {vector}"

    def shuffle(self, sources: Sequence[Value], picks: Sequence[int]) -> str:
        vectors = [_typed(source) if source.lanes > 1 else self.assemble(source.type, [source]) for source in sources]
        mask = ", ".join(f"i32 {pick}" if pick >= 0 else "i32 poison" for pick in picks)
        text = f"shufflevector {', '.join(vectors)}, <{len(picks)} x i32> <{mask}>"
        if len(picks) > 1:
            return text
        return f"extractelement <1 x {_type(sources[0].type.scalar)}> {self.temporary(text)}, i32 0"

    def expression(self, statement: Statement, type: Type | None) -> str:
        operation, _, operands, detail, _ = statement
        result = _type(type) if type else "void"
        if operation in _ARITHMETIC or operation == "compare":
            choices = _RELATIONS[detail] if operation == "compare" else _ARITHMETIC[operation]
            common = operands[0].type
            return f"{_choose(choices, operation, common)} {_type(common)} {', '.join(map(_name, operands))}"
        if operation in _FUNCTIONS:
            return self.intrinsic(f"llvm.{_FUNCTIONS[operation]}.{suffix(operands[0].type)}", result, operands)
        match operation:
            case "leading_zeros" | "trailing_zeros":
                name = f"llvm.ct{operation[0]}z.{suffix(operands[0].type)}"
                return self.intrinsic(name, result, operands, "i1 false")
            case "select":
                return f"select {_list(operands)}"
            case "convert" if type:
                return f"{_conversion(operands[0].type, type)} {_list(operands)} to {result}"
            case "bitcast":
                return f"bitcast {_list(operands)} to {result}"
            case "shuffle":
                return self.shuffle(operands, detail)
            case "assemble" if type:
                return f"bitcast {self.assemble(type, operands)} to {result}"
            case "extract":
                return f"extractelement {_list(operands)}"
            case "offset":
                return f"getelementptr i8, {_list(operands)}"
            case "load":
                return f"load {result}, {_list(operands)}, align 1" + (", !invariant.load !0" if detail else "")
            case "store":
                return f"store {_list(operands[::-1])}, align 1"
            case "allocate":
                return f"alloca [{detail} x i8], align 64"
            case "variable":
                return f"alloca {_type(detail)}"
            case "copy":
                return self.intrinsic("llvm.memcpy.p0.p0.i64", result, operands, "i1 false")
            case "prefetch":
                return self.intrinsic("llvm.prefetch.p0", result, operands, f"i32 {int(detail)}", "i32 3", "i32 1")
            case "intrinsic":
                return self.intrinsic(detail, result, operands)
            case "call":
                return f"call {result} {_name(operands[0])}({_list(operands[1:])})"
            case "atomic_load":
                return f"load atomic i64, {_list(operands)} seq_cst, align 8"
            case "atomic":
                return f"atomicrmw {'xchg' if detail == 'exchange' else detail} {_list(operands)} seq_cst"
            case "compare_exchange":
                return f"extractvalue {{i64, i1}} {self.temporary(f'cmpxchg {_list(operands)} seq_cst seq_cst')}, 0"
        raise NotImplementedError(f"no LLVM form for {operation}")
