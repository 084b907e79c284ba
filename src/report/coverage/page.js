// The source view. Source and test names reach the page only as text nodes.
"use strict";
(() => {
  const element = (id) => document.getElementById(id);
  const { tests, files } = JSON.parse(element("data").textContent);
  const [menu, list, chosen, table, more] = ["file", "lines", "chosen", "tests", "more"].map(element);
  const TESTS_AT_FIRST = 200;
  const STATES = { covered: "covered", missed: "missed", unknown: "missed, perhaps out of scope", outside: "out of scope" };
  const TOKEN = new RegExp([
    /(?<comment>\/\/.*|\/\*[^]*?\*\/)/,
    /(?<string>\b[bc]?r(?<hashes>#*)"[^]*?"\k<hashes>|"(?:\\[^]|[^"\\])*"|'(?:\\.[^'\n]*|[^'\\\n])')/,
    /(?<keyword>\b(?:as|async|await|break|const|continue|crate|dyn|else|enum|extern|fn|for|if|impl|in|let|loop|match|mod|move|mut|pub|ref|return|self|static|struct|super|trait|type|unsafe|use|where|while)\b)/,
    /(?<literal>\b(?:\d\w*|true|false)\b)/,
    /(?<type>\b[A-Z]\w*)/,
  ].map((part) => part.source).join("|"), "gu");
  let file, rows = [], measured = new Map(), current = 0;

  const make = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent });
  const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

  // A row for each line. A comment or a string can span several.
  function highlight(source) {
    const made = [make("div", "", "")];
    const add = (text, kind) => text.split("\n").forEach((piece, index) => {
      if (index > 0) made.push(make("div", "", ""));
      if (piece) made.at(-1).append(kind ? make("span", kind, piece) : piece);
    });
    let done = 0;
    for (const match of source.matchAll(TOKEN)) {
      add(source.slice(done, match.index));
      add(match[0], Object.keys(match.groups).find((kind) => match.groups[kind]));
      done = match.index + match[0].length;
    }
    add(source.slice(done).replace(/\n$/, ""));
    return made;
  }

  function showFile(index) {
    file = files[index];
    menu.selectedIndex = index;
    measured = new Map(file.lines.map(([number, state, count, runs]) => [number, { state, count, runs }]));
    // Without the source, or past its end, only the measured lines have rows.
    rows = file.source === null ? [] : highlight(file.source.replaceAll("\r\n", "\n"));
    rows.forEach((row, position) => { row.number = position + 1; });
    const last = rows.length;
    for (const number of measured.keys()) {
      if (number > last || number < 1) rows.push(Object.assign(make("div", "", "(the source is not at hand)"), { number }));
    }
    const short = new Intl.NumberFormat("en", { notation: "compact" });
    const all = document.createDocumentFragment();
    for (const row of rows) {
      const line = measured.get(row.number);
      row.id = `line-${row.number}`;
      row.className = line?.state ?? "";
      row.setAttribute("role", "option");
      row.dataset.gutter = String(row.number).padStart(5) + (line ? short.format(line.count) : "").padStart(6);
      all.append(row);
    }
    list.replaceChildren(all);
    current = 0;
  }

  function runsOf(file) {
    const bytes = () => Uint8Array.from(atob(file.runs), (c) => c.charCodeAt(0));
    return file.opened ??= new Response(new Blob([bytes()]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  }

  async function showTests(row) {
    const [line, place] = [measured.get(row.number), `${file.name}:${row.number}`];
    const pairs = line ? (await runsOf(file))[line.runs] : [];
    if (row !== rows[current]) return;
    const runs = [];
    for (let at = 0, test = 0; at < pairs.length; at += 2) runs.push([tests[test += pairs[at]], pairs[at + 1]]);
    runs.sort((a, b) => b[1] - a[1]);
    const by = runs.length ? `run by ${counted(runs.length, "test")}` : "run by no test";
    chosen.textContent = line ? `${place}: ${STATES[line.state]}, ${by}` : `${place} holds no measured code`;
    const fill = (limit) => {
      table.replaceChildren();
      for (const [name, count] of runs.slice(0, limit)) {
        table.insertRow().append(make("td", "number", `${count.toLocaleString("en")}×`), make("td", "", name));
      }
      more.hidden = runs.length <= limit;
    };
    more.textContent = `Show all ${counted(runs.length, "test")}`;
    more.onclick = () => { fill(Infinity); more.parentElement.focus(); };
    fill(TESTS_AT_FIRST);
  }

  function choose(position) {
    rows[current].removeAttribute("aria-selected");
    current = Math.max(0, Math.min(position, rows.length - 1));
    const row = rows[current];
    row.setAttribute("aria-selected", "true");
    list.setAttribute("aria-activedescendant", row.id);
    const above = row.offsetTop - list.scrollTop;
    if (above < 0 || above + row.offsetHeight > list.clientHeight) list.scrollTop = row.offsetTop - list.clientHeight / 2;
    showTests(row);
  }

  const isMiss = (row) => row?.className === "missed" || row?.className === "unknown";
  const startsMiss = (row, position) => isMiss(row) && !isMiss(rows[position - 1]);
  const orStay = (position) => (position < 0 ? current : position);

  // Opens a file at a line, or else at its first miss, or else at its first measured line.
  function open(index, number) {
    showFile(index);
    const wanted = [(row) => row.number === number, isMiss, (row) => row.className].map((is) => rows.findIndex(is));
    choose(wanted.find((position) => position >= 0) ?? 0);
  }

  function followLink() {
    const [, index, number] = /^#file-(\d+)-(\d+)$/.exec(location.hash) ?? [];
    if (!files[index]) return false;
    open(Number(index), Number(number));
    element("source").scrollIntoView();
    list.focus({ preventScroll: true });
    return true;
  }

  const MOVES = {
    ArrowDown: () => current + 1,
    ArrowUp: () => current - 1,
    PageDown: () => current + 20,
    PageUp: () => current - 20,
    Home: () => 0,
    End: () => Infinity,
    n: () => orStay(rows.findIndex((row, position) => position > current && startsMiss(row, position))),
    p: () => orStay(rows.findLastIndex((row, position) => position < current && startsMiss(row, position))),
  };
  list.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(MOVES, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    choose(MOVES[event.key]());
  });
  list.addEventListener("click", (event) => choose(orStay(rows.indexOf(event.target.closest("#lines > div")))));
  menu.addEventListener("change", () => open(menu.selectedIndex));
  addEventListener("hashchange", followLink);
  // Following the same link again changes no hash.
  addEventListener("click", (event) => event.target.hash && event.target.hash === location.hash && followLink());

  for (const { name } of files) menu.append(make("option", "", name));
  const firstWith = (state) => files.findIndex(({ lines }) => lines.some((line) => line[1] === state));
  if (!followLink()) open(["missed", "covered"].map(firstWith).find((index) => index >= 0) ?? 0);
})();
