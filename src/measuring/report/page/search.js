// Finding a file or a function by the words of its name.
const MOST_FOUND = 30;
const [search, found] = ["search", "found"].map(element);
const findable = [
  ...data.files.map((file) => ({ name: file.name, file, detail: "file" })),
  ...data.files.flatMap((file) => file.functions.map(([name, number, calls]) =>
    ({ name, file, number, detail: calls ? counted(calls, "call") : "never called" }))),
];

function showFound() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = findable.filter(({ name }) => words.every((word) => name.toLowerCase().includes(word)));
  const items = matches.sort((a, b) => a.name.length - b.name.length).slice(0, MOST_FOUND).map((match) => {
    const item = make("li", "", "");
    const link = Object.assign(make("a", "", match.name), { href: addressOf(match.file, match.number) });
    item.append(link, " ", make("span", "muted", match.detail));
    return item;
  });
  if (matches.length > MOST_FOUND) items.push(make("li", "muted", `and ${matches.length - MOST_FOUND} more`));
  if (matches.length === 0) items.push(make("li", "muted", "No file or function has that name"));
  found.replaceChildren(...(words.length > 0 ? items : []));
}

search.addEventListener("input", showFound);
search.addEventListener("focus", showFound);
search.addEventListener("keydown", (event) => event.key === "Enter" && found.querySelector("a")?.click());
// A link that has left the page would not be followed, so the list closes after the click.
addEventListener("click", (event) => event.target !== search && setTimeout(() => found.replaceChildren()));
