"""The assignments and calls in a podspec or a Podfile. The Ruby code is parsed and never run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from tflite_forge.core.errors import InputError

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_SOURCE_BYTES = 1 << 20
MAX_VALUE_DEPTH = 20
MAX_HEREDOCS_PER_LINE = 8

_SPEC_CONSTRUCTOR = re.compile(r"(::)?Pod::Spec(ification)?\.new")
_SEQUENCE_TYPES = ("program", "body_statement", "block_body", "do_block", "block")
_MODIFIER_TYPES = ("if_modifier", "unless_modifier")
_LIST_TYPES = ("array", "string_array", "symbol_array", "right_assignment_list", "argument_list")
_STRING_TYPES = ("string", "bare_string", "bare_symbol", "delimited_symbol")
_NUMERIC_ESCAPE = re.compile(
    r"\\(?:u\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|x([0-7]?[0-9a-fA-F])(?![0-9a-fA-F]))"
)
_LETTER_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "s": " "}
_CLOSING_DELIMITERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_HEREDOC_OVERFLOW = re.compile(
    rf"<<[-~]?(\w{{100}}|['\"`][^'\"`\n]{{100}})|(<<[^<\n]*+){{{MAX_HEREDOCS_PER_LINE + 1}}}"
)
"""The grammar's scanner keeps the open heredocs in a small buffer, and aborts if that overflows."""


@dataclass(frozen=True)
class Computed:
    """A value that only running the code would give."""

    code: str = field(default="", compare=False)
    literal_prefix: str = field(default="", compare=False)
    """For a string, the text before its first interpolation."""


Value = str | Computed | list["Value"] | dict[str, "Value"]
type Span = tuple[int, int]
"""A range of UTF-8 bytes."""


@dataclass(frozen=True)
class Statement:
    """An assignment `receiver.attribute = value`, or a method call with its arguments as a list."""

    target: str
    value: Value
    conditional: bool
    operator: str = field(default="=", compare=False)
    """An empty string for a call."""
    span: Span = field(default=(0, 0), compare=False)
    """The span includes a trailing `if` or `unless`."""
    value_span: Span = field(default=(0, 0), compare=False)
    is_standalone: bool = field(default=False, compare=False)
    """False for an assignment or call that is a part of an expression."""


@dataclass(frozen=True)
class FunctionCall:
    """A call with no receiver, such as `pod 'Name', :path => '..'`."""

    arguments: list[Value]
    keywords: dict[str, Value]
    block_offsets: list[int]
    """The byte offset of each enclosing `do`, the innermost first."""


@dataclass(frozen=True)
class SpecBlock:
    """The block of `Pod::Spec.new do |variable| ... end`."""

    variable: str
    end_offset: int
    """The byte offset of its `end` or closing brace."""
    is_escaping: bool
    """Whether the spec is passed to other code, which may then set any attribute."""


class _Visit(NamedTuple):
    node: Node
    parent: Node
    grandparent: Node
    is_conditional: bool
    """Whether running the file may skip the node."""


class Program:
    def __init__(self, source: str, path: str = "The podspec") -> None:
        import tree_sitter_ruby
        from tree_sitter import Language, Parser

        self.data = source.encode(errors="replace")
        if len(self.data) > MAX_SOURCE_BYTES or _HEREDOC_OVERFLOW.search(source):
            raise InputError(
                f"{path} exceeds {MAX_SOURCE_BYTES >> 20} MiB, or has too many heredocs on one line.",
                "Check that it is the right file.",
            )
        self._root = Parser(Language(tree_sitter_ruby.language())).parse(self.data).root_node

    def find_error_line(self) -> int | None:
        """Return the line number of the first syntax error, if there is one."""
        if not self._root.has_error:
            return None
        invalid_nodes = (node for node in self._iter_nodes() if node.is_error or node.is_missing)
        return self.data.count(b"\n", 0, next(invalid_nodes, self._root).start_byte) + 1

    def mask_comments(self) -> str:
        """Return the source with spaces in place of its comments. Line numbers do not change."""
        data = bytearray(self.data)
        for node in self._iter_nodes():
            if node.type == "comment":
                span = slice(node.start_byte, node.end_byte)
                data[span] = re.sub(rb"[^\r\n]", b" ", self.data[span])
        return data.decode(errors="replace")

    def iter_statements(self) -> Iterator[Statement]:
        for node, parent, grandparent, is_conditional in self._walk_tree(self._root):
            if not (components := self._split_statement(node)):
                continue
            target, operator, value_node = components
            has_modifier = parent.type in _MODIFIER_TYPES and parent.child_by_field_name("body") == node
            statement_node = parent if has_modifier else node
            container = grandparent if has_modifier else parent
            yield Statement(
                target=target,
                value=self._evaluate_node(value_node),
                conditional=is_conditional,
                operator=operator,
                span=(statement_node.start_byte, statement_node.end_byte),
                value_span=(value_node.start_byte, value_node.end_byte),
                is_standalone=container.type in (*_SEQUENCE_TYPES, "then", "else"),
            )

    def iter_function_calls(self, name: str) -> Iterator[FunctionCall]:
        for node, parent, _, _ in self._walk_tree(self._root):
            if node.type != "identifier" or self._get_text(node) != name:
                continue
            is_callee = parent.type == "call" and parent.child_by_field_name("method") == node
            if parent.type == "call" and parent.child_by_field_name("receiver"):
                continue
            call = FunctionCall([], {}, _list_block_offsets(node))
            argument_list = parent.child_by_field_name("arguments") if is_callee else None
            if argument_list:
                self._add_arguments(call, argument_list)
            yield call

    def iter_strings(self) -> Iterator[str]:
        """Yield each run of literal text in a string, a word list, a symbol or a heredoc."""
        node_types = ("string_content", "heredoc_content", "simple_symbol")
        return (self._get_text(node) for node in self._iter_nodes() if node.type in node_types)

    def iter_spec_blocks(self) -> Iterator[SpecBlock]:
        for node in self._iter_nodes():
            if not _SPEC_CONSTRUCTOR.fullmatch(self._get_call_path(node)):
                continue
            block = node.child_by_field_name("block")
            parameters = block.child_by_field_name("parameters") if block else None
            if block and parameters and parameters.named_children:
                variable = self._get_text(parameters.named_children[0])
                yield SpecBlock(variable, block.children[-1].start_byte, self._is_escaping(variable, block))

    def _add_arguments(self, call: FunctionCall, container: Node) -> None:
        for argument in container.named_children:
            if argument.type == "hash":
                self._add_arguments(call, argument)
            elif argument.type == "pair":
                key, *values = map(self._evaluate_node, argument.named_children)
                call.keywords[str(key)] = values[-1] if values else Computed()
            elif argument.type != "comment":
                call.arguments.append(self._evaluate_node(argument))

    def _is_escaping(self, variable: str, block: Node) -> bool:
        for node, parent, _, _ in self._walk_tree(block):
            is_reference = node.type == "identifier" and self._get_text(node) == variable
            # The block's last expression is often the spec itself.
            if not is_reference or parent.type in ("block_parameters", *_SEQUENCE_TYPES):
                continue
            method = self._get_call_path(parent).removeprefix(f"{variable}.")
            is_reflective = re.search(r"send|attribute|eval|exec|tap|then|method", method)
            if is_reflective or parent.child_by_field_name("receiver") != node:
                return True
        return False

    def _iter_nodes(self) -> Iterator[Node]:
        return (visit.node for visit in self._walk_tree(self._root))

    def _walk_tree(self, root: Node) -> Iterator[_Visit]:
        pending = [_Visit(root, root, root, is_conditional=False)]
        while pending:
            visit = pending.pop()
            yield visit
            call_path = self._get_call_path(visit.node)
            always_runs_children = (
                visit.node.type in (*_SEQUENCE_TYPES, "assignment", "ERROR")
                or _SPEC_CONSTRUCTOR.fullmatch(call_path)
                or call_path.endswith(".subspec")
            )
            is_conditional = visit.is_conditional or not always_runs_children
            for child in reversed(visit.node.children):
                pending.append(_Visit(child, visit.node, visit.parent, is_conditional))

    def _split_statement(self, node: Node) -> tuple[str, str, Node] | None:
        """Return the target, the operator and the value, if `node` sets or calls something on a receiver."""
        if node.type == "call":
            arguments = node.child_by_field_name("arguments")
            target = self._get_call_path(node)
            return (target, "", arguments) if target and arguments else None
        if node.type not in ("assignment", "operator_assignment", "binary"):
            return None
        left = node.child_by_field_name("left")
        right = node.child_by_field_name("right")
        operator_node = node.child_by_field_name("operator")
        operator = self._get_text(operator_node) if operator_node else "="
        if left and left.type == "element_reference":
            left = left.child_by_field_name("object")
            operator = "[]="
        if not left or not right or (node.type == "binary" and operator != "<<"):
            return None
        target = self._get_call_path(left)
        return (target, operator, right) if target else None

    def _get_call_path(self, node: Node) -> str:
        """Return `a.b.c` for a call through identifiers, and an empty string for any other node."""
        names: list[str] = []
        receiver: Node | None = node
        while receiver and receiver.type == "call" and len(names) < 3:
            method = receiver.child_by_field_name("method")
            names.insert(0, self._get_text(method) if method else "")
            receiver = receiver.child_by_field_name("receiver")
        if names and receiver and receiver.type in ("identifier", "constant", "scope_resolution"):
            return ".".join([self._get_text(receiver), *names])
        return ""

    def _evaluate_node(self, node: Node, depth: int = 0) -> Value:
        children = [child for child in node.named_children if child.type != "comment"]
        if depth > MAX_VALUE_DEPTH:
            return Computed(self._get_text(node))
        if node.type in _LIST_TYPES:
            return [self._evaluate_node(child, depth + 1) for child in children]
        if node.type in _STRING_TYPES:
            return self._evaluate_string(node)
        if node.type in ("simple_symbol", "hash_key_symbol", "true", "false"):
            return self._get_text(node).removeprefix(":")
        if node.type == "hash":
            pairs = [
                [self._evaluate_node(side, depth + 1) for side in pair.named_children] for pair in children
            ]
            if all(len(pair) == 2 and isinstance(pair[0], str) for pair in pairs):
                return {str(key): value for key, value in pairs}
        is_frozen = node.type == "call" and len(children) == 2 and self._get_text(children[1]) == "freeze"
        if is_frozen or (node.type == "parenthesized_statements" and len(children) == 1):
            value = self._evaluate_node(children[0], depth + 1)
            return (
                Computed(self._get_text(node), value.literal_prefix) if isinstance(value, Computed) else value
            )
        return Computed(self._get_text(node))

    def _evaluate_string(self, node: Node) -> str | Computed:
        code = "" if node.type.startswith("bare") else self._get_text(node)
        single_quote = re.match(r":?'|%q.", code)
        text = ""
        for child in node.named_children:
            segment: str | None = self._get_text(child)
            if child.type == "escape_sequence":
                segment = _decode_escape(self._get_text(child))
            elif single_quote:
                opening = single_quote[0][-1]
                delimiters = re.escape(opening + _CLOSING_DELIMITERS.get(opening, ""))
                segment = re.sub(rf"\\([\\{delimiters}])", r"\1", self._get_text(child))
            elif child.type != "string_content" or "\\" in self._get_text(child):
                segment = None
            if segment is None:
                return Computed(code, text)
            text += segment.replace("\r\n", "\n")
        return text

    def _get_text(self, node: Node) -> str:
        return self.data[node.start_byte : node.end_byte].decode(errors="replace")


def parse_statements(source: str, path: str = "The podspec") -> Iterator[Statement]:
    return Program(source, path).iter_statements()


def flatten_value(value: Value) -> Iterator[str | Computed]:
    """Yield the strings and computed values in `value`, at any depth."""
    if isinstance(value, list | dict):
        for element in value.values() if isinstance(value, dict) else value:
            yield from flatten_value(element)
    else:
        yield value


def _list_block_offsets(node: Node) -> list[int]:
    offsets = []
    ancestor = node.parent
    while ancestor:
        if ancestor.type == "do_block":
            offsets.append(ancestor.start_byte)
        ancestor = ancestor.parent
    return offsets


def _decode_escape(escape: str) -> str | None:
    """Return None for a rare escape, such as a control or meta character."""
    if match := _NUMERIC_ESCAPE.fullmatch(escape):
        return chr(int(match[1] or match[2] or match[3], 16))
    if len(escape) == 2 and not escape[1].isalnum() and not escape[1].isspace():
        return escape[1]
    return _LETTER_ESCAPES.get(escape[1:])
