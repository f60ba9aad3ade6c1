"""Scores an expression by its closeness to pi. The expression is interpreted, never run."""

import ast
import math
import operator

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
FUNCTIONS = {"sqrt": math.sqrt, "log": math.log, "exp": math.exp}


def value_of(node):
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.UnaryOp(ast.USub(), operand):
            return -value_of(operand)
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            return OPERATORS[type(sign)](value_of(left), value_of(right))
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("math"), name), [inner]) if name in FUNCTIONS:
            return FUNCTIONS[name](value_of(inner))
    raise ValueError(f"{ast.unparse(node)} is not allowed")


def evaluate(idea):
    try:
        value = value_of(ast.parse(idea.strip().strip("`"), mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError) as problem:
        return {"score": 0, "info": f"It has no value: {problem}"}
    error = abs(value - math.pi)
    return {"score": 100 / (1 + error), "info": f"value={value:.10g}, error={error:.3g}"}
