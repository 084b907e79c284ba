// The source view. The address always names the chosen line, so links, Back and reload all lead to it.
const [menu, list] = ["file", "lines"].map(element);
const shown = { file: undefined, rows: [], position: 0 };
const chosenRow = () => shown.rows[shown.position];

function showFile(file) {
  const known = linesOf(file);
  const source = file.source === null ? [] : tokenize(file.source.replaceAll("\r\n", "\n"));
  // Without the source, or past its end, only the measured lines have rows.
  const lacking = file.lines.map(([number]) => number).filter((number) => !source[number - 1]);
  const short = new Intl.NumberFormat("en", { notation: "compact" });
  const all = document.createDocumentFragment();
  const rows = [...source.map((_, at) => at + 1), ...lacking].map((number) => {
    const line = known.get(number);
    const row = rowOf(source[number - 1] ?? [["(the source is not at hand)"]], line?.parts ?? []);
    const figures = [line?.count, line?.tests].map((n) => (n === undefined ? "" : short.format(n)).padStart(6));
    row.className = line?.state ?? "";
    row.classList.toggle("unknown", Boolean(line?.isUnknown));
    row.classList.toggle("doubtful", Boolean(line?.isDoubtful));
    row.classList.toggle("changed", Boolean(line?.isChanged));
    row.dataset.gutter = String(number).padStart(5) + figures.join("");
    row.setAttribute("role", "option");
    return all.appendChild(Object.assign(row, { number, id: `line-${number}` }));
  });
  Object.assign(shown, { file, rows, position: 0 });
  menu.selectedIndex = data.files.indexOf(file);
  list.replaceChildren(all);
}

// Shows a line, or else the file's first miss, its first changed line, or its first measured line.
async function show(file, number) {
  if (file !== shown.file) showFile(file);
  chosenRow().removeAttribute("aria-selected");
  const wanted = [number, missesOf(file)[0], file.changed[0], file.lines[0][0]];
  shown.position = wanted.map((own) => shown.rows.findIndex((row) => row.number === own)).find((at) => at >= 0);
  const row = chosenRow();
  row.setAttribute("aria-selected", "true");
  list.setAttribute("aria-activedescendant", row.id);
  const above = row.offsetTop - list.scrollTop;
  if (above < 0 || above + row.offsetHeight > list.clientHeight) list.scrollTop = row.offsetTop - list.clientHeight / 2;
  const line = linesOf(file).get(row.number);
  const runs = await runsOf(file, line);
  if (row === chosenRow()) showPanel(`${file.name}:${row.number}`, line, runs);
}

// A jump is a place for Back to return to.
function jump(file, number) {
  show(file, number);
  const address = addressOf(file, chosenRow().number);
  if (address !== location.hash) history.pushState(null, "", address);
}

function step(rows) {
  const { number } = shown.rows[Math.max(0, Math.min(shown.position + rows, shown.rows.length - 1))];
  show(shown.file, number);
  history.replaceState(null, "", addressOf(shown.file, number));
}

// Goes on through the files, and round to where it started. `way` is 1 or -1.
function jumpToMiss(way) {
  const { files } = data;
  for (let passed = 0; passed <= files.length; passed += 1) {
    const file = files[(menu.selectedIndex + way * passed + files.length) % files.length];
    const ahead = missesOf(file).filter((number) => passed > 0 || way * (number - chosenRow().number) > 0);
    if (ahead.length > 0) return jump(file, ahead.at(way > 0 ? 0 : -1));
  }
}

function followAddress() {
  const { file, number } = placeOf(location.hash);
  if (!file) {
    const advised = placeOf(document.querySelector(".headline a")?.hash ?? "");
    return show(advised.file ?? data.files[0], advised.number);
  }
  show(file, number);
  element("source").scrollIntoView();
  list.focus({ preventScroll: true });
}

const KEYS = new Map([
  ["ArrowDown", () => step(1)],
  ["ArrowUp", () => step(-1)],
  ["PageDown", () => step(20)],
  ["PageUp", () => step(-20)],
  ["Home", () => step(-Infinity)],
  ["End", () => step(Infinity)],
  ["n", () => jumpToMiss(1)],
  ["p", () => jumpToMiss(-1)],
  ["/", () => element("search").focus()],
]);
addEventListener("keydown", (event) => {
  // Arrows and their kin scroll the page, unless the source has the focus.
  const isOurs = event.key.length === 1 ? !event.target.matches("#search, select, textarea") : event.target === list;
  if (!isOurs || !KEYS.has(event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS.get(event.key)();
});
list.addEventListener("click", (event) => {
  const row = event.target.closest("#lines > div");
  if (row) jump(shown.file, row.number);
});
menu.addEventListener("change", () => jump(data.files[menu.selectedIndex]));
element("next").addEventListener("click", () => jumpToMiss(1));
element("previous").addEventListener("click", () => jumpToMiss(-1));
addEventListener("hashchange", followAddress);
// Following the same link again changes no hash.
addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && followAddress());

for (const { name } of data.files) menu.append(make("option", "", name));
element("next").disabled = element("previous").disabled = data.files.every((file) => missesOf(file).length === 0);
followAddress();

