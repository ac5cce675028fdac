"""Operon's datasets and trees, through `pyoperon`."""

import numpy as np
import pyoperon


class Data:
    """A dataset and its problem. Operon keeps pointers into both, so they live together."""

    def __init__(self, X: np.ndarray, y: np.ndarray) -> None:
        self.values = np.asfortranarray(np.column_stack([X, y]), dtype=np.float32)
        self.dataset = pyoperon.Dataset(self.values)
        *inputs, target = sorted(self.dataset.Variables, key=lambda variable: variable.Index)
        self.hashes = {f"x{variable.Index}": variable.Hash for variable in inputs}
        self.rows = pyoperon.Range(0, len(y))
        self.dispatch = pyoperon.DispatchTable()
        self.problem = pyoperon.Problem(self.dataset)
        self.problem.TrainingRange = self.problem.TestRange = self.rows
        self.problem.Target = target
        self.problem.InputHashes = list(self.hashes.values())

    def parse(self, formula: str) -> pyoperon.Tree:
        """The formula's tree, in which only the constants may be optimised."""
        nodes = pyoperon.InfixParser.Parse(formula, self.hashes).Nodes
        for node in nodes:
            node.Optimize = node.IsConstant
        return pyoperon.Tree(nodes).UpdateNodes()

    def infix(self, tree: pyoperon.Tree) -> str:
        """The tree as Python text. Operon's own printer loses small constants' digits."""
        names = {value: name for name, value in self.hashes.items()}
        stack: list[str] = []
        for node in tree.Nodes:
            operands = [stack.pop() for _ in range(node.Arity)]
            if node.IsConstant:
                stack.append(f"({node.Value!r})")
            elif node.IsVariable:
                name = names[node.HashValue]
                stack.append(name if node.Value == 1 else f"({node.Value!r} * {name})")
            elif node.Name == "square":
                stack.append(f"({operands[0]}**2)")
            elif node.Arity == 1:
                stack.append(f"{node.Name}({operands[0]})")
            else:
                stack.append("(" + f" {node.Name} ".join(operands) + ")")
        return stack.pop()


def individual(tree: pyoperon.Tree) -> pyoperon.Individual:
    wrapped = pyoperon.Individual()
    wrapped.Genotype = tree
    return wrapped
