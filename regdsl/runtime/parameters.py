"""Expressions in named parameters, for WALD, NLSQ and MAXIMIZE: each name becomes a `Parameter` of a formula."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from regdsl.arrays import Vector
from regdsl.columns import Series
from regdsl.errors import Error, counted
from regdsl.runtime import terms
from regdsl.runtime.expressions import Scope
from regdsl.runtime.formulas import Formula, Parameter, linear
from regdsl.runtime.operations import OPERATIONS
from regdsl.runtime.rewriting import positions_in
from regdsl.runtime.workspace import Namelist, Value, Workspace
from regdsl.syntax.nodes import Call, Name, Node, Phrase, name_node, text_of, unbracketed


class ParameterScope(Scope):
    """The parameters, and the steps that are named on the way, hide the workspace's names."""

    def __init__(self, workspace: Workspace, labels: Sequence[str]) -> None:
        self.parameters = [Parameter(position) for position in range(len(labels))]
        self.labels = labels
        self.named: dict[str, Value] = {label.casefold(): self.parameters[j] for j, label in enumerate(labels)}
        self.levels: list[tuple[terms.Factor, Vector]] = []  # of the categories in its namelists
        self._within: Call | None = None  # the function in hand, if it needs its arguments' values now
        super().__init__(workspace, self.named)

    def call(self, node: Call) -> Value:
        outer = self._within
        self._within = outer if _row_by_row(node) else node
        try:
            return super().call(node)
        finally:
            self._within = outer

    def lookup(self, name: Name) -> Value:
        return self.checked(super().lookup(name), name)

    def checked(self, value: Value, node: Node) -> Value:
        if self._within is not None and isinstance(value, Series) and positions_in(value):
            message = f"{self._within.callee.name} cannot take {text_of(node)}, which depends on the parameters"
            raise Error(message, "only operators and functions that work row by row can", node.span)
        return value

    def inner(self, left: Node, right: Node) -> Value:
        """c1'X takes as many parameters, from c1 on, as X has terms."""
        for mine, other in ((left, right), (right, left)):
            if (run := self.run_from(unbracketed(mine))) is not None:
                return self._index(run, mine, other)
        for side in (left, right):
            if isinstance(value := self.value(side), Series) and positions_in(value):
                raise Error(f"{text_of(side)} cannot stand beside a '", "write c1'X, with a namelist X", side.span)
        return super().inner(left, right)

    def run_from(self, node: Node) -> Sequence[Parameter] | None:
        """The parameters from this one on."""
        first = self.value(node) if isinstance(node, Name) else None
        return self.parameters[first.position :] if isinstance(first, Parameter) else None

    def _index(self, run: Sequence[Parameter], mine: Node, other: Node) -> Formula:
        value = self.value(other)
        columns: Sequence[Formula]
        if isinstance(value, Namelist):  # its members are the workspace's, whatever the parameters are called
            listed = terms.resolve(Scope(self.workspace), [other])
            design = terms.design(listed, self.workspace.sample.complete(terms.inputs(listed)))
            columns = design.columns
            self.levels += design.levels
        elif isinstance(value, np.ndarray) and 1 in value.shape:
            columns = value.ravel().tolist()
        elif not positions_in(term := self.formula(other)):
            columns = [term]
        else:
            raise Error("both sides of this ' depend on the parameters", "write out the sum of products", other.span)
        if len(columns) > len(run):
            message = f"{text_of(other)} has {counted(len(columns), 'term')}, and from {text_of(mine)} on there are"
            raise Error(f"{message} only {counted(len(run), 'parameter')}", "add to Labels and Start", mine.span)
        return linear(columns, run[: len(columns)])


def labels_in(nodes: Sequence[Node]) -> list[str]:
    """A list such as `3_c,sd` as c1, c2, c3, sd."""
    labels: dict[str, str] = {}
    for node in nodes:
        match node:
            case Name():
                names = [node]
            case Phrase("repeated", [count, Name(stem)]) if len(count.text) < 6:
                names = [name_node(f"{stem}{j + 1}", node.span) for j in range(int(count.text[:-1]))]
            case _:
                raise Error(f"{text_of(node)} is not a label", "write names, or 3_c for c1,c2,c3", node.span)
        for name in names:
            if name.key in labels or name.key == "one":
                raise Error(f"the label {name.name} is already in use", "choose another", node.span)
            labels[name.key] = name.name
    if not labels:
        raise Error("there are no labels in this list", None, nodes[0].span)
    return list(labels.values())


def _row_by_row(call: Call) -> bool:
    key = call.callee.key
    return key in OPERATIONS or key == "dot" or (key in ("min", "max") and len(call.arguments) > 1)
