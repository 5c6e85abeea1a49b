// Users' text is always set as text, never as HTML.
const add = (parent, tag, settings = {}) => parent.appendChild(Object.assign(document.createElement(tag), settings));
const bytesOf = (base64) => {
  const letters = atob(base64), bytes = new Uint8Array(letters.length);
  for (let at = 0; at < letters.length; at++) bytes[at] = letters.charCodeAt(at);
  return bytes;
};
const unzip = (packed) => new Response(new Response(bytesOf(packed)).body.pipeThrough(new DecompressionStream("gzip")));
const unpack = (packed) => unzip(packed).json();

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const tiny = (value) => value !== 0 && Math.abs(value) < 1e-4;
const text = (value) =>
  value === null ? "" : typeof value === "boolean" ? (value ? "yes" : "no") : typeof value !== "number" ? String(value)
  : tiny(value) ? value.toExponential(1) : (Math.abs(value) >= 1000 ? WHOLE : SHORT).format(value);
const geneLabel = (name, symbol) => (symbol && symbol !== name ? `${symbol} (${name})` : name);
// The names in a pasted list: a column of a spreadsheet, words with commas, or a vector from R or Python.
const listed = (query) => [...new Set(query.replace(/^c\(|\)$/g, "").split(/[\s,;"'[\]]+/).filter(Boolean))];

// Every choice of the reader is kept in the page's address, so that Back, a reload and a link all restore it.
const state = {
  all: () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : ""),
  get: (key) => state.all().get(key) ?? "",
  address(changes) {
    const all = state.all();
    for (const [key, value] of Object.entries(changes)) value === "" ? all.delete(key) : all.set(key, value);
    return `#${all}`;
  },
  // With ``step``, Back undoes the change.
  set(changes, step = false) {
    history[step ? "pushState" : "replaceState"](step ? { step } : history.state, "", state.address(changes));
    state.tell();
  },
  watchers: [],
  // Call ``react`` now, and whenever one of these choices changes.
  watch(keys, react) {
    let last;
    const check = () => {
      const now = JSON.stringify(keys.map(state.get));
      if (last !== (last = now)) react();
    };
    state.watchers.push(check);
    check();
  },
  tell: () => state.watchers.forEach((check) => check()),
};
addEventListener("popstate", state.tell);

// A link within the page would otherwise replace the choices with its target.
for (const link of document.querySelectorAll('a[href^="#"]'))
  link.onclick = (event) => {
    event.preventDefault();
    state.set({}, true);
    (document.getElementById(link.hash.slice(1)) ?? document.body).scrollIntoView();
  };
