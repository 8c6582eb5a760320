// Draws /cache and /cache/tree. Whatever comes from the server goes into text nodes, never into markup.
const byId = id => document.getElementById(id);
const salt = new URLSearchParams(location.search).get("cache_salt");
const query = salt ? `?cache_salt=${encodeURIComponent(salt)}` : "";

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, className, ...children) => fill(document.createElement(tag), {class: className}, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const count = number => number.toLocaleString("en");
const sum = numbers => numbers.reduce((total, number) => total + number, 0);
const duration = seconds =>
  seconds < 100 ? `${seconds.toFixed(1)} s` :
  seconds < 6000 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const row = (left, right) => html("div", "row", html("span", "", ...left), html("span", "faint", right));

function bar(parts, whole) {
  return html("div", "bar", ...Object.entries(parts).map(([kind, amount]) => {
    const part = html("span", kind);
    part.style.width = `${100 * amount / whole}%`;
    return part;
  }));
}

// Redrawing what has not changed would clear the reader's selection.
const drawn = new Map();
function show(id, data, draw, whenEmpty) {
  const text = JSON.stringify(data);
  if (drawn.get(id) === text) return;
  drawn.set(id, text);
  const nodes = draw(data);
  byId(id).replaceChildren(...(nodes.length || !whenEmpty ? nodes : [html("span", "faint", whenEmpty)]));
}

function drawRequest(request) {
  const {prompt_tokens: prompt, cached_tokens: reused, read_tokens: read, generated_tokens: generated} = request;
  const state = request.waiting ? "Waiting" : generated ? "Answering" : "Reading";
  const figures = `${count(reused)} reused, ${count(read)} read, ${count(generated)} generated`;
  return html("div", "request", row([`${state}, ${request.seconds} s`], figures),
    bar({reused, read, unread: prompt - reused - read, generated}, prompt + generated));
}

function drawTier(tier) {
  const name = {ram: "RAM", disk: "Disk", valkey: "Valkey"}[tier.name];
  const use = !tier.on ? "off" : !tier.reachable ? "unreachable" :
    size(tier.bytes) + (tier.limit_bytes ? ` of ${size(tier.limit_bytes)}` : "");
  return html("div", "tier", row([html("b", "", name), ` ${use}`], `served ${count(tier.served_tokens)} tokens`),
    bar({reused: tier.limit_bytes ? tier.bytes : 0}, tier.limit_bytes || 1));
}

// The excerpts are cut at the same length, so what follows the difference may be shifted in one of them.
function drawDifference(oldText, newText) {
  const [was, is] = [[...oldText], [...newText]];
  let start = 0;
  while (start < was.length && was[start] === is[start]) start++;
  const sameFrom = (i, j) => was.slice(i, i + is.length - j).join("") === is.slice(j, j + was.length - i).join("");
  let ends = [was.length, is.length];
  for (let i = start; i < was.length; i++)
    for (let j = start; j < is.length; j++) {
      const left = [was.length - i, is.length - j];
      if (i + j < sum(ends) && (left[0] === left[1] || Math.min(...left) >= 12) && sameFrom(i, j)) ends = [i, j];
    }
  const line = (sign, tag, text, end) => {
    const part = (from, to) => text.slice(from, to).join("").replaceAll("\n", "\u21b5");
    return html("code", "", sign, part(0, start), html(tag, "", part(start, end)), part(end));
  };
  return [line("- ", "del", was, ends[0]), line("+ ", "ins", is, ends[1])];
}

function drawMiss(miss) {
  const place = (miss.field ? ` in ${miss.field}` : "") + ("message" in miss ? `[${miss.message}]` : "") +
    (miss.tool ? ` (${miss.tool})` : "") + ("offset" in miss ? ` at character ${count(miss.offset)}` : "");
  const cost = `${count(miss.lost_tokens)} tokens, ${duration(miss.lost_seconds)}`;
  return html("div", "miss",
    row([html("b", "", miss.reason), place], `${cost}, at ${new Date(miss.time * 1000).toLocaleTimeString()}`),
    ...("old" in miss ? drawDifference(miss.old, miss.new) : []));
}

function drawStatus(status) {
  const reasons = Object.values(status.reasons);
  const reused = sum(status.tiers.map(tier => tier.served_tokens));
  byId("model").textContent = `${status.model}, ${status.memory} memory`;
  byId("saved").textContent = duration(status.saved_seconds);
  byId("reused").textContent = `${Math.floor(100 * reused / (reused + status.read_tokens || 1))}%`;
  byId("requests").textContent = count(sum(reasons.map(reason => reason.requests)));
  byId("lost").textContent = duration(sum(reasons.map(reason => reason.lost_seconds)));
  show("advice", status.advice, advice => advice.map(text => html("p", "", text)));
  show("live", status.live, live => live.map(drawRequest), "Nothing is running.");
  show("tiers", status.tiers, tiers => tiers.map(drawTier));
  show("misses", status.misses, misses => misses.map(drawMiss), "None so far.");
}

// Tokens run from left to right. A branch goes on in its parent's line if it is the first child, else in a new one.
function drawTree({branches, cut}) {
  if (!branches.length) return [];
  const [WIDTH, LABELS, LINE] = [800, 250, 22];
  const longest = Math.max(...branches.map(branch => branch.end));
  const x = position => 4 + (WIDTH - LABELS) * position / longest;
  const y = line => LINE * (line + 0.5);
  const [shapes, dots] = [[], []];
  let lines = 0;
  const place = (parent, parentLine) => {
    const children = branches.filter(branch => branch.parent === parent).sort((a, b) => b.end - a.end);
    children.forEach((branch, nth) => {
      const line = nth === 0 && parent >= 0 ? parentLine : lines++;
      const index = branches.indexOf(branch);
      const [left, right] = [x(branch.first), x(branch.end)];
      if (parent >= 0 && line !== parentLine) shapes.push(svg("path", {d: `M${left} ${y(parentLine)}V${y(line)}`}));
      const title = `Tokens ${count(branch.first)} to ${count(branch.end)}, ${size(branch.bytes)}\n${branch.text}`;
      shapes.push(svg("rect", {x: left, y: y(line) - 4, width: Math.max(right - left, 2), height: 8, rx: 2,
        class: branch.live ? "live" : ""}, svg("title", {}, title)));
      dots.push(...branch.checkpoints.map(position => svg("circle", {cx: x(position), cy: y(line), r: 3})));
      if (!branches.some(other => other.parent === index))
        shapes.push(svg("text", {x: right + 8, y: y(line) + 4}, `${count(branch.end)}: ${branch.text.slice(0, 32)}`));
      place(index, line);
    });
  };
  place(-1, 0);
  const picture = svg("svg", {viewBox: `0 0 ${WIDTH} ${LINE * lines}`, role: "img", "aria-label": "The tree"},
    ...shapes, ...dots);
  return cut ? [picture, html("span", "faint", "Branches further from the root are left out.")] : [picture];
}

async function ask(path, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = {...options.headers, ...(key && {Authorization: `Bearer ${key}`})};
  const response = await fetch(path, {...options, headers});
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).error.message), {status: response.status});
}

function report(error) {
  const locked = error?.status === 401;
  byId("login").hidden = !locked;
  document.querySelector("main").hidden = locked;
  byId("problem").textContent = !error || (locked && !sessionStorage.getItem("key")) ? "" : error.message;
}

// Stops at a refused key, until another is given.
async function poll(path, draw, interval) {
  try {
    if (!document.hidden) {
      draw(await (await ask(path + query)).json());
      report(null);
    }
  } catch (error) {
    report(error);
    if (error.status === 401) return;
  }
  setTimeout(poll, interval, path, draw, interval);
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = "", chunk; !(chunk = await reader.read()).done;) {
    const lines = (pending + chunk.value).split("\n");
    pending = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

let conversation = [];
let running = null;

async function send(text) {
  const messages = [...conversation, {role: "user", content: text}];
  const reply = {role: "assistant", content: "", reasoning_content: ""};
  const [thought, answer, note] = [html("span", "faint"), html("span", ""), html("span", "faint")];
  byId("messages").append(html("p", "user", text), html("p", "assistant", thought, answer, note));
  running = new AbortController();
  byId("send").textContent = "Stop";
  try {
    const body = JSON.stringify({messages, stream: true, ...(salt && {cache_salt: salt})});
    const headers = {"Content-Type": "application/json"};
    const response = await ask("v1/chat/completions", {method: "POST", headers, body, signal: running.signal});
    conversation = [...messages, reply];
    for await (const event of events(response)) {
      if (event.error) throw new Error(event.error.message);
      thought.textContent = reply.reasoning_content += event.choices[0].delta.reasoning_content ?? "";
      answer.textContent = reply.content += event.choices[0].delta.content ?? "";
      if (event.cache)
        note.textContent = `${event.cache.reason}: ${count(event.cache.cached_tokens)} tokens reused, ` +
          `${count(event.cache.read_tokens)} read in ${Math.round(event.timings.prompt_ms)} ms`;
      byId("messages").scrollTop = byId("messages").scrollHeight;
    }
  } catch (error) {
    note.replaceChildren(error.name === "AbortError" ? "stopped" : html("span", "error", error.message));
  }
  running = null;
  byId("send").textContent = "Send";
}

byId("chat").addEventListener("submit", event => {
  event.preventDefault();
  const text = byId("text").value;
  if (running) {
    running.abort();
  } else if (text.trim()) {
    byId("text").value = "";
    send(text);
  }
});

byId("clear").addEventListener("click", () => {
  running?.abort();
  conversation = [];
  byId("messages").replaceChildren();
});

byId("login").addEventListener("submit", event => {
  event.preventDefault();
  sessionStorage.setItem("key", byId("key").value.trim());
  location.reload();
});

poll("cache", drawStatus, 500);
poll("cache/tree", tree => show("tree", tree, drawTree, "The tree is empty."), 2000);
