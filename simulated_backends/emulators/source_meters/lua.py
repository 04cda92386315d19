"""Runs an instrument's Lua, which can reach the instrument's own commands and nothing else.

A name such as `smua.source.levelv` is a path. Reading it, setting it and calling it are each handed
to the emulator. A call may take time, so a script runs as a coroutine.
"""

from collections.abc import Callable
from typing import Any

from lupa.lua51 import LuaError, LuaRuntime, lua_type

from simulated_backends.emulators.scpi import PROGRAM_RUNTIME, PROGRAM_SYNTAX, ScpiError
from simulated_backends.emulators.source_meters.timeline import Work

BRANCH, FUNCTION = "\0branch", "\0function"  # what a path may be, other than a value

_MOST_MEMORY = 24 * 2**20  # as the instrument has

# With no library that searches text, no single instruction can take long.
_SANDBOX = """
local get, set, roots = ...
local paths, node, caller = {}
function node(path)
  local known = {}
  local proxy = setmetatable({}, {
    __metatable = false,
    __index = function(_, key)
      if known[key] then return known[key] end
      local full = path .. "." .. tostring(key)
      local value = get(full)
      if value == "\\0branch" then known[key] = node(full)
      elseif value == "\\0function" then known[key] = caller(full)
      else return value end
      return known[key]
    end,
    __newindex = function(_, key, value) set(path .. "." .. tostring(key), value) end,
  })
  paths[proxy] = path
  return proxy
end
function caller(path)
  return function(...)
    local given = {...}
    for place = 1, select("#", ...) do given[place] = paths[given[place]] or given[place] end
    return coroutine.yield(path, unpack(given, 1, select("#", ...)))
  end
end

getmetatable("").__index = nil
local globals = {
  ipairs = ipairs, pairs = pairs, next = next, tonumber = tonumber, tostring = tostring,
  type = type, unpack = unpack, math = math,
  table = {insert = table.insert, getn = table.getn, concat = table.concat},
}
for name in string.gmatch(roots, "%S+") do
  globals[name] = get(name) == "\\0function" and caller(name) or node(name)
end

local function compile(source)
  local chunk = string.byte(source) ~= 27 and loadstring(source)
  return chunk and setfenv(chunk, globals) or nil
end
local function thread(chunk)
  local running, spent = coroutine.create(chunk), 0
  debug.sethook(running, function()
    spent = spent + 1
    if spent > 100 then error("the script computes for too long") end
  end, "", 100000)
  return function(...)
    spent = 0
    return coroutine.resume(running, ...)
  end
end
return compile, thread, function(name, chunk) globals[name] = chunk end
"""


def _no_attributes(*_: object) -> str:
    raise AttributeError("a script cannot look into the emulator")


class LuaInterpreter:
    def __init__(
        self,
        roots: list[str],
        get: Callable[[str], object],
        put: Callable[[str, Any], None],
        call: Callable[..., Work[tuple[object, ...]]],
    ) -> None:
        self._call = call
        runtime = LuaRuntime(
            encoding="latin-1",
            register_eval=False,
            register_builtins=False,
            attribute_filter=_no_attributes,
            max_memory=_MOST_MEMORY,
        )
        self._compile, self._thread, self._define = runtime.execute(
            _SANDBOX, get, put, " ".join(roots)
        )

    def define(self, name: str, source: str) -> None:
        self._define(name, self._compiled(source))

    def run(self, source: str) -> Work[None]:
        resume, results = self._thread(self._compiled(source)), tuple[object, ...]()
        while True:
            try:
                outcome = resume(*results)
            except (LuaError, MemoryError):
                raise ScpiError(PROGRAM_RUNTIME) from None
            went_well, *request = outcome if isinstance(outcome, tuple) else (outcome,)
            if not went_well:
                raise ScpiError(PROGRAM_RUNTIME)
            if not request or not isinstance(request[0], str):
                return
            path, *given = request
            results = yield from self._call(path, *(lua_type(each) or each for each in given))

    def _compiled(self, source: str) -> object:
        if (chunk := self._compile(source)) is None:
            raise ScpiError(PROGRAM_SYNTAX)
        return chunk
