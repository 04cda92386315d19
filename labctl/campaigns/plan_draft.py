"""A plan file that is being edited. It may be faulty, and keeps its comments and its spelling."""

import copy
import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import tomlkit

from instruments.core.errors import Refused
from labctl.benches.toml_files import parse_toml

_STEP = r"""(?:step|"step"|'step')"""
_OPENS_A_STEP = re.compile(rf"\s*\[\[\s*{_STEP}\s*(\.\s*{_STEP}\s*)?\]\](.*)\n")
_PART_OF_A_STEP = re.compile(rf"(\s*\[+)\s*(?:{_STEP}\s*\.\s*)+")
_LAST_COMMENTS = re.compile(r"(?:^[ \t]*(?:#.*)?\n)*\Z", re.MULTILINE)
_TABLES = ("parameters", "grid", "each_round")
_MANY = 100  # devices
_LONG_LIST = re.compile(rf"^devices = \[\n(?:    [^\n]*,\n){{{_MANY},}}\]", re.MULTILINE)
_ITS_PLACE = re.compile(r"""^([ \t]*["']?devices["']?[ \t]*=[ \t]*)\[\]""", re.MULTILINE)


class _LongList(NamedTuple):
    """Devices that are kept from tomlkit, which would take a second over a wafer at each edit."""

    rows: list[Any]
    text: str

    @classmethod
    def of(cls, rows: list[Any]) -> Self:
        def written(value: Any) -> str:
            if not isinstance(value, Mapping):
                return json.dumps(value, ensure_ascii=False, default=str)
            keys = (key if key.isascii() and key.isalpha() else written(key) for key in value)
            return "{" + ", ".join(map("{} = {}".format, keys, map(written, value.values()))) + "}"

        return cls(rows, "[\n" + "".join(f"    {written(row)},\n" for row in rows) + "]")


@dataclass(eq=False)
class Block:
    """The keys of one step, of a loop, or of the plan itself."""

    keys: tomlkit.TOMLDocument = field(default_factory=tomlkit.document)
    steps: list["Block"] = field(default_factory=list)
    above: str = ""  # comment lines, which move with the step
    beside: str = ""  # a comment on its [[step]] line
    long_list: _LongList | None = None  # `keys` then holds an empty list in its place

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Self:
        block = cls(steps=[cls.of(each) for each in table.get("step", [])])
        for key in table:
            if key != "step":
                block.set(key, table[key])
        return block

    def get(self, key: str, default: Any = None) -> Any:
        if key == "devices" and self.long_list:
            return self.long_list.rows
        return self.keys.unwrap().get(key, default)

    def set(self, key: str, value: Any) -> None:
        """None removes the key."""
        if value == self.get(key):
            return
        if key == "devices":
            is_long = isinstance(value, list) and len(value) >= _MANY
            self.long_list, value = (_LongList.of(value), []) if is_long else (None, value)
        if value is None or isinstance(self.keys.get(key), dict | tomlkit.items.AoT):
            del self.keys[key]
        if value is not None:
            self.keys[key] = _on_one_line(value)
        self._read_again()

    def set_within(self, table: str, name: str, value: Any) -> None:
        """One entry of a table such as `parameters`. None removes it."""
        entries = self.get(table, {})
        changed = {key: each for key, each in (entries | {name: value}).items() if each is not None}
        written: Any = self.keys.get(table)
        if not (entries and changed):
            self.set(table, changed or None)
        elif isinstance(written, tomlkit.items.InlineTable):
            self.keys[table] = _on_one_line(changed)
        elif value is not None:
            written[name] = _on_one_line(value)
        elif name in entries:
            del written[name]
        self._read_again()

    def copy(self) -> "Block":
        steps = [each.copy() for each in self.steps]
        return replace(self, keys=tomlkit.parse(self.keys.as_string()), steps=steps)

    def text(self, path: str = "") -> str:
        """`path` is `step`, or `step.step` inside a loop."""
        prefix, text = path and f"{path}.", path and f"\n{self.above}[[{path}]]{self.beside}\n"
        own, *tables = _sections(self.keys.as_string())
        own += "".join(re.sub(r"\[+", rf"\g<0>{prefix}", each, count=1) for each in tables)
        if listed := self.long_list:
            own = _ITS_PLACE.sub(lambda place: place[1] + listed.text, own, count=1)
        text += own.rstrip() + "\n" * bool(own.strip())
        return text + "".join(each.text(f"{prefix}step") for each in self.steps)

    def _read_again(self) -> None:
        """tomlkit's own view of dotted keys can fall behind its text."""
        self.keys = tomlkit.parse(self.keys.as_string().rstrip() + "\n")


class PlanDraft:
    def __init__(self, text: str = "", source: object = "The recipe") -> None:
        """Refuses only text that is no TOML, or whose steps are no tables."""
        _check_shape(table := parse_toml(text, source), source)
        plain = text.replace("\xa0", " ").replace("\r\n", "\n")
        found = _LONG_LIST.search(plain)
        if (
            found
            and (short := _blocks_of(plain.replace(found[0], "devices = []", 1))).get("devices")
            == []
        ):
            self.top = short
            short.long_list = _LongList(table["devices"], found[0].removeprefix("devices = "))
        else:
            self.top = _blocks_of(plain)
        self._as_read, self._as_first_written = text, self.top.text()

    def text(self) -> str:
        written = self.top.text()
        return self._as_read if written == self._as_first_written else written.lstrip("\n")

    def copy(self) -> Self:
        other = copy.copy(self)
        other.top = self.top.copy()
        return other

    def procedure_steps(self) -> list[Block]:
        """With loops opened, as messages count them."""
        return [part for step in self.top.steps for part in step.steps or [step]]

    def holder_of(self, step: Block) -> Block:
        """The loop that it is in, or else the plan."""
        return next((loop for loop in self.top.steps if step in loop.steps), self.top)

    def add(self, step: Block, after: Block | None = None) -> None:
        holder = self.holder_of(after) if after else self.top
        holder.steps.insert(holder.steps.index(after) + 1 if after else len(holder.steps), step)

    def remove(self, step: Block) -> None:
        """A loop leaves its steps behind, and goes with the last of them."""
        holder = self.holder_of(step)
        if step in holder.steps:
            place = holder.steps.index(step)
            holder.steps[place : place + 1] = step.steps
        if holder is not self.top and not holder.steps:
            self.top.steps.remove(holder)

    def move(self, step: Block, by: int) -> None:
        """One place up (-1) or down (1). A step that does not repeat goes through loops."""
        holder = self.holder_of(step)
        there = holder.steps.index(step) + by
        if 0 <= there < len(holder.steps):
            neighbour = holder.steps[there]
            holder.steps.remove(step)
            if neighbour.steps and not step.get("repeat"):
                neighbour.steps.insert(0 if by > 0 else len(neighbour.steps), step)
            else:
                holder.steps.insert(there, step)
        elif holder is not self.top:
            self.top.steps.insert(self.top.steps.index(holder) + (by > 0), step)
            holder.steps.remove(step)
            if not holder.steps:
                self.top.steps.remove(holder)

    def repeat_together(self, steps: list[Block]) -> Block:
        """Put them in a new loop of two rounds, where the first of them stood."""
        if any(each.get("repeat") or each not in self.top.steps for each in steps):
            raise Refused("A loop cannot hold a step that repeats already. Choose other steps.")
        loop = Block.of({"repeat": 2})
        loop.steps = [each for each in self.top.steps if each in steps]
        self.top.steps[self.top.steps.index(loop.steps[0])] = loop
        self.top.steps = [each for each in self.top.steps if each not in steps]
        return loop


def _check_shape(table: dict[str, Any], source: object) -> None:
    steps = table.get("step", [])
    if not isinstance(steps, list) or not all(isinstance(each, dict) for each in steps):
        raise Refused(f"{source}: begin each step with a line [[step]], in double brackets.")
    for step in steps:
        for name in _TABLES:
            if not isinstance(step.get(name, {}), dict):
                raise Refused(f"{source}: write a step's {name} as {{ name = value }}.")
        _check_shape(step, source)


def _blocks_of(text: str) -> Block:
    top = current = Block()
    texts, comments = {top: ""}, ""
    for section in _sections(text.rstrip() + "\n"):
        if opening := _OPENS_A_STEP.match(section):
            current = Block(above=comments.lstrip("\n"), beside=opening[2])
            (top.steps[-1] if opening[1] else top).steps.append(current)
            owner, section, texts[current] = current, section[opening.end() :], ""
        elif part := _PART_OF_A_STEP.match(section):
            owner = current if part[0].count("step") > 1 else top.steps[-1]
            section = comments + part[1] + section[part.end() :]
        else:
            owner, section = top, comments + section
        comments = _comments_on_next(section, is_first=not texts[top] and owner is top)
        texts[owner] += section.removesuffix(comments)
    texts[current] += comments
    for block, own in texts.items():
        block.keys = tomlkit.parse(own)
        if (inline := block.get("step")) is not None:  # as in step = [{ procedure = "iv" }]
            block.above += "".join(f"{each}\n" for each in _comments_in(block.keys["step"]))
            block.steps = [Block.of(each) for each in inline]
            block.set("step", None)
    if top.above and top.steps:
        top.steps[0].above = top.above + top.steps[0].above
    return top


def _comments_on_next(section: str, is_first: bool) -> str:
    """The comments at its end. Those that a blank line parts from the first step are the plan's."""
    found = _LAST_COMMENTS.search(section)
    comments = found[0] if found else ""
    return comments.rpartition("\n\n")[2] if is_first else comments


def _comments_in(item: Any) -> list[str]:
    text = item.as_string() + item.trivia.comment
    return re.findall(r"#.*", re.sub(r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'|(#.*)""", r"\1", text))


def _sections(text: str) -> Iterator[str]:
    """Cut before each [table] line. Inside a list or a long string, such a line is none."""
    pending = ""
    for piece in re.split(r"^(?=[ \t]*\[)", text, flags=re.MULTILINE):
        pending += piece
        try:
            tomllib.loads(pending)
        except tomllib.TOMLDecodeError:
            continue
        yield pending
        pending = ""


def _on_one_line(value: Any) -> Any:
    """Tables are written in braces. A list of many gets a line for each."""
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({name: _on_one_line(each) for name, each in value.items()})
        return table
    if isinstance(value, list):
        listed = tomlkit.array()
        listed.extend(map(_on_one_line, value))
        return listed.multiline(len(value) > 1 and any(isinstance(v, Mapping) for v in value))
    return value
