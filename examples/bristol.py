"""A runner for Boolean circuits in Bristol Fashion. Pass the file as --param circuit=FILE.

Party k gives the circuit's k-th input as `ink`: a list of bits, the least significant first. The k-th output is `outk`,
likewise. An AND or an XOR costs one triple. The default circuit says whether in1 > in2, for numbers of four bits.
"""

from pathlib import Path

import triplemint as tm

GATES = {
    "XOR": lambda a, b: [a ^ b],
    "AND": lambda a, b: [a & b],
    "INV": lambda a: [a ^ 1],
    "EQW": lambda a: [a],
    "MAND": lambda *bits: [a & b for a, b in zip(bits, bits[len(bits) // 2 :], strict=False)],
}


@tm.program
def bristol(p, circuit=Path(__file__).parent / "data/greater4.txt"):
    lines = [line.split() for line in Path(circuit).read_text().splitlines() if line.strip()]
    (gate_count, wire_count), (_, *inputs), (_, *outputs) = ([int(word) for word in line] for line in lines[:3])
    if len(lines) != gate_count + 3:
        raise tm.InvalidInput(f"{circuit} does not have the {gate_count} gates it states.", hint="fetch it again.")

    bits = [bit for k, width in enumerate(inputs, 1) for bit in p.input(f"in{k}", k, shape=width, dtype=tm.Bit)]
    wires = dict(enumerate(bits))
    for arity, _, *numbers, gate in lines[3:]:
        sources, targets = list(map(int, numbers[: int(arity)])), map(int, numbers[int(arity) :])
        if gate not in (*GATES, "EQ"):
            raise tm.InvalidInput(f"{circuit} has a gate {gate}.", hint=f"use {', '.join(GATES)} and EQ only.")
        # The operand of EQ is a constant, not a wire number.
        results = sources if gate == "EQ" else GATES[gate](*(wires[number] for number in sources))
        wires.update(zip(targets, results, strict=True))

    start = wire_count - sum(outputs)
    for k, width in enumerate(outputs, 1):
        p.output(f"out{k}", tm.stack([wires[number] for number in range(start, start + width)]))
        start += width
