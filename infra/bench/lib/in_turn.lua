-- For wrk: sends one request with each of some texts in turn, such as keys.
-- Its arguments are a file that holds the request, with KEY in the text's place, and a file of texts.
local requests, turn = {}, 0

function init(arguments)
  local before, after = io.open(arguments[1], "rb"):read("*a"):match("^(.*)KEY(.*)$")
  for key in io.lines(arguments[2]) do
    requests[#requests + 1] = before .. key .. after
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format("%d %d %d", summary.requests, failed, summary.duration))
end
