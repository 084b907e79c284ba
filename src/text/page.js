// A heading of a `.sortable` table sorts its rows: numbers from the least, and text as people read it.
const collator = new Intl.Collator("en", { numeric: true });

function sortBy(heading) {
  const table = heading.closest("table");
  const way = heading.ariaSort === "ascending" ? -1 : 1;
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const text = row.cells[heading.cellIndex]?.textContent ?? "";
    return { row, text, number: heading.matches(".number") ? parseFloat(text) : NaN };
  });
  // A cell without a number comes last, either way.
  keyed.sort((a, b) => isNaN(a.number) - isNaN(b.number) || way * (a.number - b.number || collator.compare(a.text, b.text)));
  const sorted = document.createDocumentFragment();
  for (const { row } of keyed) sorted.append(row);
  table.tBodies[0].append(sorted);
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = way > 0 ? "ascending" : "descending";
}

for (const heading of document.querySelectorAll(".sortable thead th:not(:empty)")) {
  const button = Object.assign(document.createElement("button"), { title: "Sort by this column" });
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortBy(heading));
  heading.append(button);
}
