// Sortable, searchable tables. Cells are set as text, never as HTML.
const VERDICTS = ["pass", "fail", "inconclusive"];
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const add = (parent, tag, settings = {}) => parent.appendChild(Object.assign(document.createElement(tag), settings));
const text = (value) =>
  value === null ? "" : typeof value === "boolean" ? (value ? "yes" : "no") : typeof value !== "number" ? String(value)
  : value !== 0 && Math.abs(value) < 1e-4 ? value.toExponential(1)
  : (Math.abs(value) >= 1000 ? WHOLE : SHORT).format(value);
const toRows = (columns) => (columns[0] ?? []).map((_, row) => columns.map((column) => column[row]));
const unpack = (packed) => {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
};

for (const box of document.querySelectorAll(".table")) {
  const { header, numeric, size, first, columns, packed } = JSON.parse(box.querySelector("script").textContent);
  const controls = add(box, "div", { className: "controls", hidden: size <= first });
  const search = add(controls, "input", { type: "search", placeholder: "Search", ariaLabel: "Search this table" });
  const more = add(controls, "button", { textContent: "Show more" });
  const count = add(controls, "span");
  const table = add(add(box, "div", { className: "scroll" }), "table");
  const top = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  let limit = first, everyRow;

  const show = (rows, total) => {
    body.replaceChildren();
    for (const row of rows.slice(0, limit)) {
      const line = add(body, "tr");
      row.forEach((cell, column) =>
        add(line, "td", { textContent: text(cell), className: numeric[column] ? "number" : VERDICTS.includes(cell) ? cell : "" }));
    }
    more.disabled = total <= limit;
    count.textContent = `${text(Math.min(limit, total))} of ${text(total)} rows`;
  };
  const update = async (change = () => {}) => {
    const rows = await (everyRow ??= packed ? unpack(packed).then(toRows) : toRows(columns));
    change(rows);
    const wanted = search.value.trim().toLowerCase();
    const found = rows.filter((row) => !wanted || row.some((cell) => typeof cell === "string" && cell.toLowerCase().includes(wanted)));
    show(found, found.length);
  };

  header.forEach((name, column) => {
    const cell = add(top, "th", { className: numeric[column] ? "number" : "" });
    add(cell, "button", { textContent: name.replaceAll("_", " "), title: "Sort" }).onclick = () => update((rows) => {
      const sign = cell.ariaSort === "ascending" ? -1 : 1;
      for (const other of top.children) other.ariaSort = null;
      cell.ariaSort = sign > 0 ? "ascending" : "descending";
      rows.sort(({ [column]: a }, { [column]: b }) => (a === null) - (b === null) || sign * ((a > b) - (a < b)));
    });
  });
  search.oninput = () => update();
  more.onclick = () => update(() => { limit *= 4; });
  show(toRows(columns), size);
}
