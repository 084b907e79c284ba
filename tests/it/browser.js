// What a test's script can use. The page is in a frame, as it was written, so it can be reloaded.
const frame = document.querySelector("iframe");
const page = () => frame.contentWindow;
const all = (selector) => [...page().document.querySelectorAll(selector)];
const one = (selector) => all(selector)[0];
const texts = (selector) => all(selector).map((node) => node.textContent);
const named = (selector, text) => all(selector).find((node) => node.textContent.startsWith(text));

// Waits for the panel to follow the chosen line, and gives its heading and its tests.
async function settled() {
  const wanted = () => new RegExp(`:${one("[aria-selected]").id.slice("line-".length)}\\b`);
  do await new Response(new Blob(["a real task, which virtual time cannot skip"])).text();
  while (!wanted().test(one("#chosen").textContent));
  return [...texts("#chosen"), ...texts("#tests td")];
}

function after(target, event, act) {
  const happened = new Promise((done) => target.addEventListener(event, done, { once: true }));
  act();
  return happened;
}

const load = (address) => after(frame, "load", () => frame.src = address);
const reload = () => after(frame, "load", () => page().location.reload()).then(settled);
const travel = (act) => after(page(), "hashchange", act).then(settled);
const click = (selector) => (one(selector).click(), settled());

function press(key) {
  page().document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  return settled();
}

// Types where the focus is, at its cursor and over its selection.
const type = (text) => page().document.execCommand("insertText", false, text);

