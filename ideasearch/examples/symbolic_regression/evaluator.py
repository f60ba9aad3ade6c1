"""Scores a formula in x by its fit to a damped spring's readings, less a little for its length."""

import ast
import math
import statistics

READINGS = [(x / 10, 2 * math.exp(-0.05 * x) * math.cos(0.27 * x)) for x in range(61)]
FUNCTIONS = {name: getattr(math, name) for name in ("sin", "cos", "exp", "log", "sqrt")}
SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Call, ast.Load, ast.operator, ast.unaryop)


def checked(idea):
    """Only arithmetic passes, with every number a float so that no power can run for ever."""
    tree = ast.parse(idea.strip().strip("`"), mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.value = float(node.value)
        elif not (isinstance(node, SYNTAX) or getattr(node, "id", None) in ("x", *FUNCTIONS)):
            raise ValueError(f"{ast.unparse(node)} is not allowed")
    return tree


def evaluate(idea):
    try:
        tree = checked(idea)
        formula = compile(tree, "formula", "eval")
        misses = [float(eval(formula, {"x": x, **FUNCTIONS})) - y for x, y in READINGS]
        error = math.sqrt(statistics.fmean(miss**2 for miss in misses))
    except (SyntaxError, ValueError, TypeError, ArithmeticError) as problem:
        return {"score": 0, "info": f"It cannot be worked out: {problem}"}
    size = sum(isinstance(node, ast.expr) for node in ast.walk(tree))
    return {"score": 100 / (1 + 5 * error + size / 1000), "info": f"RMS error={error:.4g}, size={size}"}
