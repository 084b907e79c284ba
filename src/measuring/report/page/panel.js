// The panel beside the source: the tests that run the chosen line, and how to run them.
const TESTS_AT_FIRST = 200;
// Characters of names in one filterset, well within what a shell passes as one argument.
const FILTER_SIZE = 20_000;
const STATES = {
  covered: "covered",
  partial: "run in part",
  missed: "missed",
  outside: "out of scope",
};

// The parts come escaped, with nothing that nextest or a shell's single quotes would act on.
function filtersFor(runs) {
  const groups = [];
  for (const { binary, regex } of runs) {
    if (groups.at(-1)?.binary !== binary || groups.at(-1).size > FILTER_SIZE) groups.push({ binary, names: [], size: 0 });
    groups.at(-1).names.push(regex);
    groups.at(-1).size += regex.length;
  }
  return groups.map(({ binary, names }) => `${binary[1]} & test(/^(?:${names.join("|")})$/)`);
}

// A line for each build that has any of these tests. nextest refuses a filterset that names a binary of another build.
function commandFor(runs) {
  const lines = data.commands.flatMap(({ start, lacks }) => {
    const absent = new Set(lacks);
    const filters = filtersFor(runs.filter(({ test }) => !absent.has(test)));
    return filters.length > 0 ? [start + filters.map((filter) => ` -E '${filter}'`).join("")] : [];
  });
  return lines.join("\n");
}

function summaryOf(place, line) {
  if (!line) return `${place} holds no measured code`;
  if (line.state === "excluded") return `${place} is left out of the report`;
  const runs = line.tests ? `${counted(line.count, "run")} in ${counted(line.tests, "test")}` : "run by no test";
  const scope = line.isUnknown ? ", perhaps out of scope" : "";
  return `${place}: ${STATES[line.state]}${scope}, ${runs}`;
}

function remarkOn(line, runs) {
  const sum = runs.reduce((sum, { count }) => sum + count, 0);
  return [
    line?.state === "partial" && "No test runs the underlined part.",
    line?.isDoubtful && "A test may or may not have run this line before it panicked or exited.",
    runs.length && sum !== line.count &&
      `A line counts its busiest part. That differs from test to test, so the runs below add up to ${sum.toLocaleString("en")}.`,
  ].filter(Boolean).join(" ");
}

function listTests(runs, limit) {
  const [table, more] = ["tests", "more"].map(element);
  table.replaceChildren();
  for (const { binary, name, count } of runs.slice(0, limit)) {
    const row = table.appendChild(make("tr", "", ""));
    row.append(make("td", "number", count.toLocaleString("en")), make("td", "", `${binary[0]} ${name}`));
  }
  more.hidden = runs.length <= limit;
  more.textContent = `Show all ${counted(runs.length, "test")}`;
  more.onclick = () => { listTests(runs, Infinity); more.closest("aside").focus(); };
}

// Where the browser refuses the clipboard, the text is left selected.
async function copy(text) {
  const box = element("command");
  box.value = text;
  box.select();
  const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
  element("copied").textContent = isCopied ? "Copied" : "Selected: copy it with the keyboard";
}

function showPanel(place, line, runs) {
  const filters = filtersFor(runs);
  const command = commandFor(runs);
  element("chosen").textContent = summaryOf(place, line);
  element("remark").textContent = remarkOn(line, runs);
  element("runners").hidden = runs.length === 0;
  element("command").value = command;
  element("copied").textContent = "";
  element("copy-command").onclick = () => copy(command);
  element("copy-filter").onclick = () => copy(filters.join(" | "));
  listTests(runs.toSorted((a, b) => b.count - a.count), TESTS_AT_FIRST);
}

