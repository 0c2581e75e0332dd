"""Selects the operators of a build: all the operators in the recipe, or those in the user's models."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.binary import model as models
from tflite_forge.core.errors import InputError
from tflite_forge.recipe.load import Recipe
from tflite_forge.recipe.model import Operator


@dataclass(frozen=True)
class OperatorSelection:
    operators: dict[str, Operator] | None
    """The selected operators by name, or None if the recipe has no operator table."""
    operator_types: dict[str, tuple[str, ...]] | None = None
    """The tensor types that the models use with each operator, or None to build all types."""

    @property
    def tensor_types(self) -> tuple[str, ...] | None:
        if self.operator_types is None:
            return None
        return tuple(sorted({name for names in self.operator_types.values() for name in names}))


def select_operators(recipe: Recipe, model_paths: Sequence[Path]) -> OperatorSelection:
    """Return the operators that `model_paths` use, or all the recipe's operators if there is no model."""
    if not model_paths:
        return OperatorSelection(recipe.operators)
    if recipe.operators is None:
        raise InputError(
            f"The recipe {recipe.file.name} has no operator table to select from.", "Leave out --models."
        )
    types_by_operator: dict[str, set[str]] = {}
    for path in model_paths:
        model = models.read_model(path)
        _validate_model_operators(path, model, recipe.operators, recipe.file.version)
        for name, tensor_types in model.operator_types.items():
            types_by_operator.setdefault(name, set()).update(tensor_types)
    names = sorted(types_by_operator)
    return OperatorSelection(
        operators={name: recipe.operators[name] for name in names},
        operator_types={name: tuple(sorted(types_by_operator[name])) for name in names},
    )


def _validate_model_operators(
    path: Path, model: models.Model, operator_table: dict[str, Operator], runtime_version: str
) -> None:
    """Raise InputError if `model` uses an operator or operator version that `operator_table` lacks."""

    def is_unsupported(operator: models.Operator) -> bool:
        entry = operator_table.get(operator.name)
        if entry is None or operator.custom != entry.custom:
            return True
        return not entry.versions[0] <= operator.version <= entry.versions[1]

    if model.flex_ops:
        raise InputError(
            f"{path} needs Flex operators, which run only in full TensorFlow: {_join_names(model.flex_ops)}.",
            "Convert the model again with only TFLITE_BUILTINS in its supported operators.",
        )
    if custom_operators := list(filter(is_unsupported, model.custom_ops)):
        raise InputError(
            f"{path} needs custom operators that TensorFlow Lite does not have: "
            f"{_join_names(custom_operators)}.",
            "Replace them in the model, or build without --models and register them in the app.",
        )
    if builtin_operators := list(filter(is_unsupported, model.builtin_ops)):
        versions = ", ".join(f"{operator.name} version {operator.version}" for operator in builtin_operators)
        raise InputError(
            f"{path} is too new for TensorFlow Lite {runtime_version}, which lacks {versions}.",
            f"Convert the model with TensorFlow {runtime_version}, or build a newer runtime with --upstream.",
        )


def _join_names(operators: Sequence[models.Operator]) -> str:
    return ", ".join(dict.fromkeys(operator.name for operator in operators))
