// What listing.rs wrote. Source and names reach the page only as text nodes.
const element = (id) => document.getElementById(id);
const make = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent });
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

const data = JSON.parse(element("data").textContent);
const filesByName = new Map(data.files.map((file) => [file.name, file]));

// All that is known of a file's measured lines, by number.
function linesOf(file) {
  if (file.known) return file.known;
  const known = new Map(file.excluded.map((number) => [number, { state: "excluded", parts: [] }]));
  for (const [number, state, count, runs] of file.lines) {
    known.set(number, { state, count, runs, tests: file.tests[runs], parts: [] });
  }
  for (const [number, start, end] of file.parts) {
    known.get(number).parts.push([start, end]);
    known.get(number).state = "partial";
  }
  for (const number of file.changed) known.get(number).isChanged = true;
  for (const number of file.unknown) known.get(number).isUnknown = true;
  for (const number of file.doubtful) known.get(number).isDoubtful = true;
  return file.known = known;
}

// Where `n` stops: at each range that the tables list as run by no test, and at each line that is run in part.
function missesOf(file) {
  if (element("only-changed")?.checked) return file.changed_gaps;
  return [...file.gaps, ...file.parts.map(([number]) => number)].sort((a, b) => a - b);
}

// The tests that run a line, in the order of the suite.
async function runsOf(file, line) {
  if (!line?.tests) return [];
  const bytes = () => Uint8Array.from(atob(file.runs), (c) => c.charCodeAt(0));
  file.opened ??= new Response(new Blob([bytes()]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  const [pairs, runs] = [(await file.opened)[line.runs], []];
  for (let at = 0, test = 0; at < pairs.length; at += 2) {
    const [binary, name, regex] = data.tests[test += pairs[at]];
    runs.push({ test, binary: data.binaries[binary], name, regex: regex ?? name, count: pairs[at + 1] });
  }
  return runs;
}

const addressOf = (file, number) =>
  `#${encodeURIComponent(file.name).replaceAll("%2F", "/")}${number === undefined ? "" : `:${number}`}`;

// The file and the line of an address. It has no file if the page has none of that name.
function placeOf(address) {
  const [, name, number] = /^#?(.*?)(?::(\d+))?$/.exec(address);
  try {
    return { file: filesByName.get(decodeURIComponent(name)), number: number && Number(number) };
  } catch {
    return {};
  }
}

