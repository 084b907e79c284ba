// Finding a file or a function by the words of its name, or a line by its place.
const MOST_FOUND = 30;
const [search, found] = ["search", "found"].map(element);
// The first of the `names` is the one that is shown.
const findableFiles = data.files.map((file) => ({ names: [file.name], file, detail: "file" }));
const findableFunctions = data.files.flatMap((file) => file.functions.map(([names, number, calls]) =>
  ({ names, file, number, detail: calls ? counted(calls, "call") : "never called" })));

// Those with a name that has every word of the query. A name that ends with it comes first, and then the shortest.
function matching(candidates, query) {
  const words = query.split(/\s+/);
  const hasName = ({ names }, fits) => names.some((name) => fits(name.toLowerCase()));
  const endsWithQuery = (candidate) => hasName(candidate, (name) => name.endsWith(query));
  return candidates
    .filter((candidate) => hasName(candidate, (name) => words.every((word) => name.includes(word))))
    .sort((a, b) => endsWithQuery(b) - endsWithQuery(a) || a.names[0].length - b.names[0].length);
}

function find(query) {
  // A place as the page and the compiler print it: `a.rs:4`, `a.rs:4-7` or `a.rs:4:12`.
  const place = /^(?<path>.+?):(?<line>\d+)(?:[-:]\d+)*$/.exec(query)?.groups;
  if (!place) return matching([...findableFiles, ...findableFunctions], query);
  const number = Number(place.line);
  return matching(findableFiles, place.path).map(({ file }) => ({ names: [`${file.name}:${number}`], file, number, detail: "line" }));
}

function showFound() {
  const query = search.value.trim().toLowerCase();
  if (!query) return found.replaceChildren();
  const matches = find(query);
  const items = matches.slice(0, MOST_FOUND).map((match) => {
    const item = make("li", "", "");
    const link = Object.assign(make("a", "", match.names[0]), { href: addressOf(match.file, match.number) });
    item.append(link, " ", make("span", "muted", match.detail));
    return item;
  });
  if (matches.length > MOST_FOUND) items.push(make("li", "muted", `and ${matches.length - MOST_FOUND} more`));
  if (matches.length === 0) items.push(make("li", "muted", "No file or function has that name"));
  found.replaceChildren(...items);
}

// Moves from the search box down through the results, and back up. `way` is 1 or -1.
function moveFocus(way) {
  const stops = [search, ...found.querySelectorAll("a")];
  stops[stops.indexOf(document.activeElement) + way]?.focus();
}

const SEARCH_KEYS = new Map([
  ["ArrowDown", () => moveFocus(1)],
  ["ArrowUp", () => moveFocus(-1)],
  ["Enter", () => (found.querySelector("a:focus") ?? found.querySelector("a"))?.click()],
  ["Escape", () => { found.replaceChildren(); list.focus(); }],
]);
search.closest(".finder").addEventListener("keydown", (event) => {
  if (!SEARCH_KEYS.has(event.key) || event.isComposing) return;
  event.preventDefault();
  SEARCH_KEYS.get(event.key)();
});
search.addEventListener("input", showFound);
search.addEventListener("focus", (event) => {
  if (found.contains(event.relatedTarget)) return;
  // What is typed next takes the place of the last search.
  search.select();
  showFound();
});
found.addEventListener("click", (event) => {
  if (event.target.closest("a")) search.value = "";
});
// A link that has left the page would not be followed, so the list closes after the click.
addEventListener("click", (event) => event.target !== search && setTimeout(() => found.replaceChildren()));
