// Rust source as rows of coloured text.
const TOKEN = new RegExp([
  /(?<comment>\/\/.*|\/\*[^]*?\*\/)/,
  /(?<string>\b[bc]?r(?<hashes>#*)"[^]*?"\k<hashes>|"(?:\\[^]|[^"\\])*"|'(?:\\.[^'\n]*|[^'\\\n])')/,
  /(?<keyword>\b(?:as|async|await|break|const|continue|crate|dyn|else|enum|extern|fn|for|if|impl|in|let|loop|match|mod|move|mut|pub|ref|return|self|static|struct|super|trait|type|unsafe|use|where|while)\b)/,
  /(?<literal>\b(?:\d\w*|true|false)\b)/,
  /(?<type>\b[A-Z]\w*)/,
].map((part) => part.source).join("|"), "gu");

// For each line, its pieces of text and their kinds. A comment or a string can span several lines.
function tokenize(source) {
  const lines = [[]];
  const add = (text, kind) => text.split("\n").forEach((piece, index) => {
    if (index > 0) lines.push([]);
    if (piece) lines.at(-1).push([piece, kind]);
  });
  let done = 0;
  for (const match of source.matchAll(TOKEN)) {
    add(source.slice(done, match.index));
    add(match[0], Object.keys(match.groups).find((kind) => match.groups[kind]));
    done = match.index + match[0].length;
  }
  add(source.slice(done).replace(/\n$/, ""));
  return lines;
}

// A row, in which the text within the offsets of any of `parts` is marked.
function rowOf(pieces, parts) {
  const row = make("div", "", "");
  let offset = 0;
  for (const [text, kind] of pieces) {
    const inner = parts.flat().map((edge) => edge - offset).filter((edge) => edge > 0 && edge < text.length);
    const edges = [...new Set([0, ...inner, text.length])].sort((a, b) => a - b);
    edges.slice(1).forEach((end, at) => {
      const [start, piece] = [offset + edges[at], text.slice(edges[at], end)];
      const isMarked = parts.some(([from, to]) => from <= start && start < to);
      row.append(isMarked || kind ? make(isMarked ? "mark" : "span", kind ?? "", piece) : piece);
    });
    offset += text.length;
  }
  return row;
}

