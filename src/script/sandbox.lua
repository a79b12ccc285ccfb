-- Builds the environment that scripts see: a fixed set of names, none of them writable.
-- Receives the libraries written in Rust and two helpers. Returns the environment, and the
-- table behind it, where the server puts KEYS and ARGV.
local libraries, check_killed, error_text = ...

local error, next, pairs, type, tostring = error, next, pairs, type, tostring
local pcall, xpcall, rawget, rawset = pcall, xpcall, rawget, rawset
local setmetatable, setfenv, loadstring = setmetatable, setfenv, loadstring
local insert, concat, resume = table.insert, table.concat, coroutine.resume

local READONLY = "Attempt to modify a readonly table"
local behind = {}

local function readonly(contents)
  local face = {}
  behind[face] = contents
  return setmetatable(face, {
    __index = contents,
    __newindex = function() error(READONLY, 2) end,
    __metatable = face,
  })
end

-- For functions that write to a table without asking its metatable.
local function guarded(write)
  return function(target, ...)
    if behind[target] then error(READONLY, 0) end
    return write(target, ...)
  end
end

local globals = {}
local environment = readonly(globals)

for _, name in ipairs({
  "_VERSION", "assert", "collectgarbage", "error", "gcinfo", "getmetatable", "ipairs", "next",
  "rawequal", "select", "tonumber", "tostring", "type", "unpack",
}) do
  globals[name] = _G[name]
end
globals._G = environment
globals.rawset = guarded(rawset)
globals.setmetatable = guarded(setmetatable)
table.insert = guarded(insert)

function globals.rawget(source, key)
  return rawget(behind[source] or source, key)
end

function globals.pairs(source)
  local contents = behind[source]
  if not contents then return pairs(source) end
  return function(_, key) return next(contents, key) end
end

-- Whatever catches errors must let a kill through, and shows the server's errors as text.
local function caught(succeeded, ...)
  if succeeded then return true, ... end
  check_killed()
  return false, error_text((...))
end

function globals.pcall(...)
  return caught(pcall(...))
end

function globals.xpcall(work, handler)
  local function passed(succeeded, ...)
    if not succeeded then check_killed() end
    return succeeded, ...
  end
  return passed(xpcall(work, function(problem)
    if pcall(check_killed) then return handler(error_text(problem)) end
  end))
end

function coroutine.resume(...)
  return caught(resume(...))
end

-- Lua 5.1 trusts bytecode, so only text is compiled.
function globals.loadstring(source, name)
  if type(source) == "string" and source:byte(1) == 27 then
    return nil, "attempt to load a binary chunk"
  end
  local chunk, problem = loadstring(source, name)
  if not chunk then return nil, problem end
  return setfenv(chunk, environment)
end

function globals.load(read, name)
  local pieces = {}
  for piece in read do
    if piece == "" then break end
    insert(pieces, piece)
  end
  return globals.loadstring(concat(pieces), name or "=(load)")
end

-- Lua 5.1's matcher recurses for each item of a pattern, and never checks the stack.
local LONGEST_PATTERN = 20000
for _, name in ipairs({ "find", "gfind", "gmatch", "gsub", "match" }) do
  local search = string[name]
  string[name] = function(subject, pattern, third, fourth)
    if type(pattern) == "string" and #pattern > LONGEST_PATTERN and not (name == "find" and fourth) then
      error("pattern too complex", 0)
    end
    return search(subject, pattern, third, fourth)
  end
end

libraries.coroutine, libraries.math, libraries.string, libraries.table = coroutine, math, string, table
libraries.os = { clock = os.clock }
for name, library in pairs(libraries) do
  globals[name] = readonly(library)
end
getmetatable("").__metatable = readonly({ __index = globals.string })

setmetatable(globals, {
  __index = function(_, name)
    error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
  end,
})

return environment, globals
